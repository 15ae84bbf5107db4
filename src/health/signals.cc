#include "multiproc/health/signals.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/core.h>

namespace multiproc::health {
namespace {

bool CountsRequests(std::string_view name) { return name == kArrivals || name == kDepartures; }

bool IsAmount(std::string_view name) {
  constexpr std::array kAmounts = {kRunning,  kQueued,        kDeferred, kHeld,  kOccupied,
                                   kProgress, kOtherProgress, kPauses,   kTokens};
  return CountsRequests(name) || std::ranges::count(kAmounts, name) > 0;
}

Signal EvaluateOne(std::string_view name, const query::Expression& expression, const merge::MergedRank& rank) {
  Evaluation evaluation = Evaluate(expression, rank);
  const query::Vector& series = evaluation.series;
  Signal signal{.fault = std::move(evaluation.fault), .reads_something = evaluation.reads_something};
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

/// A misspelt metric looks like one that has not been used yet, until the other side of the account moves.
void CheckSpelling(const Settings& settings, Signals& signals) {
  const auto has_moved = [&](std::string_view name) {
    return settings.own_signals.contains(name) && ValueOf(signals, name) > 0;
  };
  const auto reads_nothing = [&](std::string_view name) {
    const auto found = signals.find(name);
    return found == signals.end() || !found->second.reads_something;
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

/// The times at which live writers last set a gauge, if it stores them.
struct GaugeTimes {
  double newest = 0;
  double newest_zero = 0;
};

GaugeTimes FindTimes(const snapshot::Snapshot& snapshot, const merge::RankFamily& gauge) {
  GaugeTimes times;
  snapshot.ForEachHolderNotDead(gauge.MetricIn(snapshot), [&](const auto& shard, const snapshot::HeldEntries& held) {
    const auto is_zero = [&](std::uint32_t entry) { return shard.entries.values[entry] == 0; };
    double own = 0;
    for (const std::uint32_t entry : held.entries) own = std::max(own, shard.entries.timestamp(entry));
    times.newest = std::max(times.newest, own);
    if (std::ranges::all_of(held.entries, is_zero)) times.newest_zero = std::max(times.newest_zero, own);
  });
  return times;
}

/// For a family that a signal reads which shows work.
void ExamineWork(const snapshot::Snapshot& snapshot, const merge::RankFamily& family, Workload& workload) {
  constexpr double kMoments = 2;
  if (MayHoldLeftovers(snapshot, family)) workload.doubt = family.name() + " may hold the values of dead writers";
  const GaugeTimes times = family.is_gauge() ? FindTimes(snapshot, family) : GaugeTimes();
  if (times.newest == 0) return;
  workload.last_step = std::max(workload.last_step.value_or(0), times.newest);
  // Writers that pass on an engine's reports stamp them as they get to them.
  if (family.policy.replicas || times.newest_zero == times.newest || times.newest - times.newest_zero > kMoments)
    return;
  workload.doubt = "another writer set " + family.name() + " to 0 just before, which may have been the later report";
}

void Examine(const Settings& settings, const merge::MergedRank& rank, const snapshot::Snapshot& snapshot,
             Workload& workload) {
  for (const auto& [name, expression] : settings.signals) {
    const bool is_progress = name == kProgress || name == kOtherProgress;
    const bool shows_work = (name == kRunning || name == kQueued) && ValueOf(workload.signals, name) > 0;
    if (!shows_work && (!is_progress || rank.values->held_back.empty())) continue;
    for (const std::string_view metric : expression.Families()) {
      const merge::RankFamily* family = rank.plan->Find(metric);
      if (family == nullptr) continue;
      if (shows_work) ExamineWork(snapshot, *family, workload);
      if (is_progress && rank.values->held_back.contains(family->name()))
        workload.hides_progress = "a dead replica may hide its progress";
    }
  }
}

}  // namespace

Evaluation Evaluate(const query::Expression& expression, const merge::MergedRank& rank) {
  Evaluation evaluation;
  std::vector<double> cumulative;
  evaluation.series = expression.Evaluate([&](std::string_view wanted) -> Table {
    const merge::RankFamily* family = rank.plan->Find(wanted);
    if (family == nullptr || !expression.Reads(wanted, family->type())) return {};
    evaluation.reads_something = true;
    if (family->overflow || family->policy.dropped()) {
      evaluation.is_over_limit = evaluation.is_over_limit || family->overflow;
      evaluation.fault =
          fmt::format("it reads {}, which {}", wanted, family->overflow ? "is over a limit" : "a rule drops");
      return {};
    }
    const Table table = rank.values->TableOf(*family);
    if (family->type() != Type::kHistogram) return table;
    cumulative.assign(table.values.begin(), table.values.end());
    Accumulate(*family->layout, cumulative);
    return {family->layout.get(), cumulative};
  });
  return evaluation;
}

Workload MeasureWork(const Settings& settings, const merge::MergedRank& rank, const snapshot::Snapshot& snapshot) {
  Workload workload;
  workload.signals.reserve(settings.signals.size());
  for (const auto& [name, expression] : settings.signals)
    workload.signals.emplace_hint(workload.signals.end(), name, EvaluateOne(name, expression, rank));
  if (std::ranges::none_of(workload.signals | std::views::values, &Signal::reads_something)) return {};
  CheckSpelling(settings, workload.signals);
  Examine(settings, rank, snapshot, workload);
  return workload;
}

Signals SharedSignals(const Workload& root, std::span<const Workload* const> ranks) {
  Signals shared;
  for (auto [name, signal] : root.signals) {
    signal.is_shared = true;
    if (signal.reads_something) shared.emplace(name, std::move(signal));
  }
  for (auto& [name, signal] : shared) {
    if (!CountsRequests(name) || !signal.value) continue;
    for (const Workload* rank : ranks) *signal.value += ValueOf(rank->signals, name).value_or(0);
  }
  return shared;
}

Workload WithShared(Workload own, const Signals& shared) {
  for (const auto& [name, signal] : shared) {
    Signal& its = own.signals[name];
    if (!its.reads_something || CountsRequests(name)) its = signal;
  }
  return own;
}

std::optional<double> ValueOf(const Signals& signals, std::string_view name) {
  const auto found = signals.find(name);
  return found != signals.end() ? found->second.value : std::nullopt;
}

std::optional<double> RunningOf(const Signals& signals) {
  return ValueOf(signals, kOccupied) == 0 ? 0 : ValueOf(signals, kRunning);
}

}  // namespace multiproc::health
