#include "multiproc/merge/fold.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <map>

namespace multiproc::merge {
namespace {

using Method = merge::Across::Method;

/// A NaN never beats a number, and -0 is below 0.
bool Beats(double challenger, double holder, bool by_min) {
  if (std::isnan(challenger) || std::isnan(holder)) return !std::isnan(challenger);
  if (challenger == holder) return std::signbit(challenger) == by_min;
  return (challenger < holder) == by_min;
}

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

std::string_view Describe(Role role) {
  using enum Role;
  static const std::map<Role, std::string_view> words = {
      {kCounted, ""},
      {kDeadWriter, "its writer is dead"},
      {kNotTheEngine, "not the engine"},
      {kRankDown, "every engine is dead"},
      {kShadowed, "the shard has a later entry for this series"},
      {kDropped, "a rule drops this series"},
      {kReplica, "another replica is counted"},
      {kNeverSet, "it was never set"},
      {kLeftOver, "an earlier process with this id set it"},
      {kOvertaken, "another was set later"},
      {kTied, "another was set at the same time, to a higher value"},
      {kOlderEngine, "per_rank takes the newest engine"},
      {kNoWeight, "its engine has a weight of 0"},
      {kTooOld, "it is older than max_age"},
      {kNotANumber, "min and max ignore NaN"},
  };
  return words.at(role);
}

void Folding::Add(double value, double timestamp) {
  if (std::isnan(value)) value = NAN;  // No bit pattern on disk may pass for kAbsent.
  timestamp = TimeOf(timestamp);
  if (fold_ == Fold::kSum) {
    sum_.Add(value);
  } else if (empty_ || timestamp > timestamp_ ||
             (timestamp == timestamp_ && Beats(value, value_, fold_ == Fold::kMin))) {
    value_ = value;
    timestamp_ = timestamp;
  }
  empty_ = false;
}

void Folding::Add(const Folding& other) {
  if (fold_ != Fold::kSum) Add(other.value_, other.timestamp_);
  sum_.Add(other.sum_);
  empty_ = false;
}

Role Folding::RoleOf(double value, double timestamp) const {
  if (fold_ == Fold::kSum) return Role::kCounted;
  if (TimeOf(timestamp) < timestamp_) return TimeOf(timestamp) == 0 ? Role::kNeverSet : Role::kOvertaken;
  if (fold_ == Fold::kMostRecent) return value == value_ || std::isnan(value_) ? Role::kCounted : Role::kTied;
  return std::isnan(value) && !std::isnan(value_) ? Role::kNotANumber : Role::kCounted;
}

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
