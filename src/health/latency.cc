#include "multiproc/health/latency.h"

#include <algorithm>
#include <cmath>

#include "multiproc/base/text.h"
#include "multiproc/health/signals.h"

namespace multiproc::health {
namespace {

std::optional<double> FiniteSum(const query::Vector& series) {
  double sum = 0;
  for (const query::Series& one : series) sum += one.value;
  return !series.empty() && std::isfinite(sum) ? std::optional(sum) : std::nullopt;
}

BucketCounts ByBound(const query::Vector& series) {
  BucketCounts counts;
  for (const query::Series& one : series) {
    const std::string_view text = one.labels.Find("le").value_or("");
    const std::optional<double> bound = text == "+Inf" ? HUGE_VAL : ParseNumber<double>(text);
    if (bound && !std::isnan(*bound) && std::isfinite(one.value)) counts[*bound] += one.value;
  }
  return counts;
}

std::optional<double> RiseOf(std::optional<double> earlier, std::optional<double> later) {
  return later && later >= earlier.value_or(0) ? std::optional(*later - earlier.value_or(0)) : std::nullopt;
}

double CountUpTo(const BucketCounts& counts, double bound) {
  const auto above = counts.upper_bound(bound);
  return above == counts.begin() ? 0 : std::prev(above)->second;
}

void AddCounts(BucketCounts& counts, double factor, const BucketCounts& more) {
  if (more.empty()) return;
  for (const auto& [bound, count] : more) counts.try_emplace(bound, CountUpTo(counts, bound));
  for (auto& [bound, count] : counts) count += factor * CountUpTo(more, bound);
}

}  // namespace

std::optional<LatencyTotals> MeasureLatency(const LatencySettings& settings, const merge::MergedRank& rank) {
  bool is_whole = true;
  const auto evaluate = [&](const query::Expression& expression) {
    Evaluation evaluation = Evaluate(expression, rank);
    is_whole = is_whole && !evaluation.is_over_limit;
    return evaluation.fault.empty() ? std::move(evaluation.series) : query::Vector();
  };
  LatencyTotals totals;
  if (settings.first_token) totals.first_token = ByBound(evaluate(*settings.first_token));
  if (settings.requests) totals.requests = FiniteSum(evaluate(*settings.requests));
  for (std::size_t i = 0; i < kQuotientKeys.size(); ++i) {
    if (const auto& formula = settings.quotients.at(i))
      totals.quotients.at(i) = {FiniteSum(evaluate(formula->of)), FiniteSum(evaluate(formula->per)), formula->is_mean};
  }
  return is_whole ? std::optional(std::move(totals)) : std::nullopt;
}

Rise Rise::Between(const LatencyTotals& earlier, const LatencyTotals& later) {
  Rise rise{.requests = RiseOf(earlier.requests, later.requests)};
  if (later.first_token != earlier.first_token) {
    rise.first_token = later.first_token;
    AddCounts(rise.first_token, -1, earlier.first_token);
    if (std::ranges::any_of(rise.first_token, [](const auto& bucket) { return bucket.second < 0; }))
      rise.first_token.clear();
  }
  for (std::size_t i = 0; i < kQuotientKeys.size(); ++i) {
    const auto& before = earlier.quotients.at(i);
    const auto& after = later.quotients.at(i);
    if (!before || !after) continue;
    const std::optional<double> of = after->is_mean ? after->of : RiseOf(before->of, after->of);
    std::optional<double> per = RiseOf(before->per, after->per);
    // A difference of two counts dips between their writes. At a reset the other side would have fallen too.
    if (!after->is_mean && before->of > 0 && before->per && after->per) per = *after->per - *before->per;
    if (of && per) rise.quotients.at(i) = {after->is_mean ? *of * *per : *of, *per};
  }
  return rise;
}

void Rise::operator+=(const Rise& other) {
  AddCounts(first_token, 1, other.first_token);
  if (other.requests) requests = requests.value_or(0) + *other.requests;
  for (std::size_t i = 0; i < kQuotientKeys.size(); ++i) {
    const Fraction own = quotients.at(i).value_or(Fraction());
    if (const auto& more = other.quotients.at(i)) quotients.at(i) = {own.of + more->of, own.per + more->per};
  }
}

std::optional<Rise::Quantile> Rise::FirstToken(double quantile) const {
  if (first_token.size() < 2 || first_token.rbegin()->second <= 0) return std::nullopt;
  const double place = quantile * first_token.rbegin()->second;
  std::pair<double, double> below;
  for (const auto& [bound, count] : first_token) {
    if (std::isinf(bound)) break;
    if (count >= place) return Quantile{std::lerp(below.first, bound, (place - below.second) / (count - below.second))};
    below = {bound, count};
  }
  return Quantile{below.first, true};
}

std::optional<double> Rise::Of(Quotient quotient) const {
  const auto& fraction = quotients.at(static_cast<std::size_t>(quotient));
  if (!fraction || fraction->per <= 0) return std::nullopt;
  const double value = fraction->of / fraction->per;
  // The two sides of a share may be counted at different steps of a request.
  return quotient == Quotient::kTokenTime ? value : std::min(value, 1.0);
}

}  // namespace multiproc::health
