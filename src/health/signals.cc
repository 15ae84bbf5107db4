#include "multiproc/health/signals.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

namespace multiproc::health {
namespace {

bool IsAmount(std::string_view name) {
  return std::ranges::count(std::array{kRunning, kQueued, kOccupied, kProgress, kOtherProgress, kArrivals, kTokens},
                            name) > 0;
}

Signal EvaluateOne(std::string_view name, const query::Expression& expression, const merge::MergedRank& rank) {
  Signal signal;
  std::vector<double> cumulative;
  const query::Vector series = expression.Evaluate([&](std::string_view wanted) -> Table {
    const merge::RankFamily* family = rank.plan->Find(wanted);
    if (family == nullptr || !expression.Reads(wanted, family->type())) return {};
    if (family->overflow || family->policy.dropped()) {
      signal.fault =
          fmt::format("it reads {}, which {}", wanted, family->overflow ? "is over a limit" : "a rule drops");
      return {};
    }
    const Table table = rank.TableOf(*family);
    if (family->type() != Type::kHistogram) return table;
    cumulative.assign(table.values.begin(), table.values.end());
    Accumulate(*family->layout, cumulative);
    return {family->layout.get(), cumulative};
  });
  if (signal.fault.empty() && series.size() > 1 && !IsAmount(name))
    signal.fault = fmt::format("it gives {} series, where one is needed", series.size());
  if (!signal.fault.empty() || series.empty()) return signal;
  double total = 0;
  for (const query::Series& one : series) total += one.value;
  if (std::isfinite(total)) {
    signal.value = total;
  } else if (IsAmount(name)) {
    signal.fault = "it is not a finite number";
  }
  return signal;
}

bool ReadsAnything(const query::Expression& expression, const merge::RankPlan& plan) {
  return std::ranges::any_of(expression.Families(), [&](std::string_view name) {
    const merge::RankFamily* family = plan.Find(name);
    return family != nullptr && expression.Reads(name, family->type());
  });
}

/// A misspelt metric looks like one that has not been used yet, until the other side of the account moves.
void CheckSpelling(const Settings& settings, const merge::RankPlan& plan, Signals& signals) {
  const auto has_moved = [&](std::string_view name) {
    return settings.own_signals.contains(name) && ValueOf(signals, name) > 0;
  };
  const auto reads_nothing = [&](std::string_view name) {
    const auto found = settings.signals.find(name);
    return found == settings.signals.end() || !ReadsAnything(found->second, plan);
  };
  if ((has_moved(kRunning) || has_moved(kQueued)) && reads_nothing(kProgress))
    signals[std::string(kProgress)] = {.fault = "the rank has work, and none of the metrics that this reads"};
  if (!has_moved(kProgress) || !reads_nothing(kRunning) || !reads_nothing(kQueued)) return;
  for (auto& [name, signal] : signals) {
    if ((name == kRunning || name == kQueued) && settings.own_signals.contains(name))
      signal = {.fault = "the rank has made progress, and has none of the metrics that this reads"};
  }
}

/// A gauge that keeps the values of dead writers can show for ever the work that they died with.
bool MayHoldLeftovers(const snapshot::Snapshot& snapshot, const merge::RankFamily& gauge) {
  return gauge.is_gauge() && !gauge.policy.by_engine() &&
         std::ranges::any_of(gauge.MetricIn(snapshot).holders, [&](const auto& holder) {
           const Liveness liveness = holder.first->liveness;
           const bool counts =
               liveness == Liveness::kUnknown || (liveness == Liveness::kDead && !gauge.mode.in_force.live);
           return counts && HasSet(*holder.first, holder.second);
         });
}

std::string FindDoubt(const Settings& settings, const Signals& signals, const merge::MergedRank& rank,
                      const snapshot::Snapshot& snapshot) {
  std::string doubt;
  for (const auto& [name, expression] : settings.signals) {
    const bool is_progress = name == kProgress || name == kOtherProgress;
    const bool shows_work = (name == kRunning || name == kQueued) && ValueOf(signals, name) > 0;
    const bool may_be_held_back = is_progress && !rank.values->held_back.empty();
    if (!shows_work && !may_be_held_back) continue;
    for (const std::string_view metric : expression.Families()) {
      const merge::RankFamily* family = rank.plan->Find(metric);
      if (family == nullptr) continue;
      if (is_progress && rank.values->held_back.contains(family->name())) return "a dead replica may hide its progress";
      if (shows_work && MayHoldLeftovers(snapshot, *family))
        doubt = family->name() + " may hold the values of dead writers";
    }
  }
  return doubt;
}

}  // namespace

Workload MeasureWork(const Settings& settings, const merge::MergedRank& rank, const snapshot::Snapshot& snapshot) {
  const auto reads_anything = [&](const auto& signal) { return ReadsAnything(signal.second, *rank.plan); };
  if (std::ranges::none_of(settings.signals, reads_anything)) return {};
  Workload workload;
  for (const auto& [name, expression] : settings.signals)
    workload.signals.emplace(name, EvaluateOne(name, expression, rank));
  CheckSpelling(settings, *rank.plan, workload.signals);
  workload.doubt = FindDoubt(settings, workload.signals, rank, snapshot);
  return workload;
}

std::optional<double> ValueOf(const Signals& signals, std::string_view name) {
  const auto found = signals.find(name);
  return found != signals.end() ? found->second.value : std::nullopt;
}

}  // namespace multiproc::health
