#include "multiproc/health/signals.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace multiproc::health {
namespace {

bool IsAmount(std::string_view name) {
  return std::ranges::count(std::array{kRunning, kQueued, kOccupied, kProgress, kOtherProgress, kArrivals}, name) > 0;
}

Signal EvaluateOne(std::string_view name, const expression::Expression& expression, const merge::MergedRank& rank) {
  Signal signal;
  std::vector<double> cumulative;
  const expression::Vector series = expression.Evaluate([&](std::string_view wanted) -> Table {
    const merge::RankFamily* family = rank.plan->Find(wanted);
    if (family == nullptr) return {};
    if (family->overflow || family->policy.dropped()) {
      signal.fault =
          fmt::format("it reads {}, which {}", wanted, family->overflow ? "is over a limit" : "a rule drops");
      return {};
    }
    const std::span values = rank.ValuesOf(*family);
    if (family->type() != Type::kHistogram) return {family->layout.get(), values};
    cumulative.assign(values.begin(), values.end());
    for (const Row& row : family->layout->rows) Accumulate(row, cumulative);
    return {family->layout.get(), cumulative};
  });
  if (signal.fault.empty() && series.size() > 1 && !IsAmount(name))
    signal.fault = fmt::format("it gives {} series, where one is needed", series.size());
  if (!signal.fault.empty() || series.empty()) return signal;
  double total = 0;
  for (const expression::Series& one : series) total += one.value;
  if (std::isfinite(total)) {
    signal.value = total;
  } else if (IsAmount(name)) {
    signal.fault = "it is not a finite number";
  }
  return signal;
}

}  // namespace

bool HasSignals(const SignalExpressions& expressions, const merge::RankPlan& plan) {
  return std::ranges::any_of(expressions, [&](const auto& named) {
    return std::ranges::any_of(named.second.Families(),
                               [&](std::string_view name) { return plan.Find(name) != nullptr; });
  });
}

Signals Evaluate(const SignalExpressions& expressions, const merge::MergedRank& rank) {
  Signals signals;
  if (!HasSignals(expressions, *rank.plan)) return signals;
  for (const auto& [name, expression] : expressions) signals.emplace(name, EvaluateOne(name, expression, rank));
  return signals;
}

std::optional<double> ValueOf(const Signals& signals, std::string_view name) {
  const auto found = signals.find(name);
  return found != signals.end() ? found->second.value : std::nullopt;
}

}  // namespace multiproc::health
