#include "multiproc/merge/across.h"

#include <algorithm>
#include <cmath>

#include "multiproc/base/table.h"
#include "multiproc/merge/fold.h"

namespace multiproc::merge {
namespace {

using Method = merge::Across::Method;

double Usable(double weight) { return std::isfinite(weight) && weight > 0 ? weight : 0; }

/// For a gauge that ends in `_i`, the product of the contributor's gauges `_0` to `_i-1`.
double ChainFactor(const std::string& gauge, const Share& share) {
  double factor = 1;
  for (const std::string& earlier : ChainBefore(gauge)) {
    if (factor > 0) factor *= Usable(share.contributor->Value(earlier, *share.identity));
  }
  return factor;
}

bool AnyPositive(const std::vector<double>& weights) {
  return std::ranges::any_of(weights, [](double weight) { return weight > 0; });
}

/// A ratio that is not 0 where its supposed denominator is shows that another process counted for that contributor.
bool IsComplete(const std::vector<double>& weights, std::span<const Share> shares) {
  return std::ranges::equal(weights, shares,
                            [](double weight, const Share& share) { return weight > 0 || share.value == 0; });
}

/// No values if none of the metrics is above 0 anywhere.
Weights FindWeights(const Across& across, std::span<const Share> shares) {
  Weights first;
  for (const std::string& metric : across.weighted_by) {
    std::vector<double> weights(shares.size());
    std::ranges::transform(shares, weights.begin(),
                           [&](const Share& share) { return Usable(share.contributor->Weight(metric)); });
    if (!AnyPositive(weights)) continue;
    if (!across.prefer_complete || IsComplete(weights, shares)) return {metric, std::move(weights)};
    if (first.values.empty()) first = {metric, std::move(weights)};
  }
  return first;
}

/// A contributor with several shares, one for each of its writers, still weighs only once.
Weights SplitWithinContributors(Weights weights, std::span<const Share> shares) {
  for (std::size_t first = 0, end = 0; first < shares.size(); first = end) {
    while (end < shares.size() && shares[end].contributor == shares[first].contributor) ++end;
    for (std::size_t i = first; i < end; ++i) weights.values[i] /= static_cast<double>(end - first);
  }
  return weights;
}

double FoldShares(Fold fold, std::span<const Share> shares, std::span<Role> roles) {
  Folding folding(fold);
  for (const Share& share : shares) folding.Add(share.value);
  for (std::size_t i = 0; i < roles.size(); ++i) roles[i] = folding.RoleOf(shares[i].value);
  return folding.value();
}

}  // namespace

Weights Weigh(const Across& across, const std::string& gauge, std::span<const Share> shares) {
  Weights weights = FindWeights(across, shares);
  for (std::size_t i = 0; across.chained && i < weights.values.size(); ++i)
    weights.values[i] *= ChainFactor(gauge, shares[i]);
  if (!AnyPositive(weights.values)) weights = {"", std::vector<double>(shares.size(), 1)};
  return SplitWithinContributors(std::move(weights), shares);
}

double Combine(const Across& across, const std::string& gauge, std::span<const Share> shares, std::span<Role> roles) {
  if (shares.empty()) return kAbsent;
  if (shares.size() == 1) return shares.front().value;
  switch (across.method) {
    case Method::kSum:
      return FoldShares(Fold::kSum, shares, roles);
    case Method::kMin:
      return FoldShares(Fold::kMin, shares, roles);
    case Method::kMax:
      return FoldShares(Fold::kMax, shares, roles);
    case Method::kPerRank:
    case Method::kOmit:
      for (std::size_t i = 1; i < roles.size(); ++i) roles[i] = Role::kOlderEngine;
      return shares.front().value;
    case Method::kMean:
    case Method::kWeighted:
      break;
  }
  const std::vector<double> weights = Weigh(across, gauge, shares).values;
  ExactSum weighted;
  ExactSum total;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (weights[i] == 0 && !roles.empty()) roles[i] = Role::kNoWeight;
    if (weights[i] == 0) continue;
    weighted.Add(weights[i] * shares[i].value);
    total.Add(weights[i]);
  }
  return weighted.Value() / total.Value();
}

}  // namespace multiproc::merge
