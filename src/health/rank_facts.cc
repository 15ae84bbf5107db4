#include "multiproc/health/rank_facts.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "multiproc/shard/archive.h"

namespace multiproc::health {
namespace {

using snapshot::Shard;
using snapshot::Snapshot;

/// Which of the snapshot's ranks it is, or nothing if it is all of the snapshot.
RankId LabelledId(const merge::MergedRank& rank) { return rank.from_label ? rank.id : std::nullopt; }

void ExamineEngines(const Snapshot& snapshot, RankId rank, const snapshot::Metric& marker, RankFacts& facts) {
  constexpr std::size_t kDeadNamed = 3;
  std::set<std::string_view> living;
  bool all_seen = true;
  for (const auto& [shard, holding] : marker.holders) {
    if (!HasSet(*shard, holding, snapshot.rank_label, rank) || snapshot.engine_history.disproved.contains(shard))
      continue;
    if (shard->dead()) {
      if (facts.dead_engines.size() < kDeadNamed) facts.dead_engines.push_back(shard->name.id);
      continue;
    }
    living.insert(shard->name.id);
    if (!facts.engines.PlaceOf(shard->name.id)) continue;
    if (shard->process) facts.processes.push_back(*shard->process);
    facts.engines_alive = facts.engines_alive && shard->liveness == Liveness::kAlive;
    all_seen = all_seen && shard->process;
    facts.inherited = facts.inherited || shard->inherited;
    facts.has_heir = facts.has_heir || shard->is_heir;
  }
  facts.living_engines = living.size();
  if (!all_seen) facts.processes.clear();
  if (living.size() > 1 && snapshot.shard_tally[Liveness::kUnknown] > 0)
    facts.doubt = "the values may be those of a dead engine";
}

RankFacts::Remains ExamineRemains(const Snapshot& snapshot, const snapshot::Shards& dead) {
  using enum RankFacts::Remains;
  std::int64_t last_written = 0;
  for (const Shard* shard : dead) {
    if (!shard::IsArchive(shard->name)) last_written = std::max(last_written, LastWritten(shard));
  }
  const auto came_later = [&](const Shard* shard) {
    return shard->dead() || (shard->process && host::StartedAfter(*shard->process, last_written));
  };
  if (snapshot.shard_tally[Liveness::kAlive] == 0 || !std::ranges::all_of(snapshot.unfixed, came_later))
    return kOfThisRun;
  const bool others_run = std::ranges::any_of(
      snapshot.ranks, [](const auto& rank) { return !std::ranges::all_of(rank.second, &Shard::dead); });
  return others_run ? kOfEarlierRun : kBeforeRestart;
}

/// The directory's history has the engines of all its ranks.
void KeepOwnHistory(const snapshot::Shards& own, snapshot::EngineHistory& history) {
  const auto is_anothers = [&](const std::string& id) {
    return std::ranges::none_of(own, [&](const Shard* shard) { return shard->name.id == id; });
  };
  std::erase_if(history.lost, is_anothers);
  std::erase_if(history.outlived, is_anothers);
}

void ExamineWriters(const Snapshot& snapshot, RankId rank, RankFacts& facts) {
  for (const Shard* shard : snapshot.troubled) {
    if (!shard->dead()) facts.unreadable = shard->file_name + " cannot be read in full";
  }
  if (rank && facts.shards.MostAlive() == Liveness::kDead) {
    facts.remains = ExamineRemains(snapshot, snapshot.ranks.at(*rank));
  } else if (facts.shards.MostAlive() == Liveness::kDead) {
    for (const auto& [id, metric] : snapshot.metrics) {
      const FileStatus& file = metric.newest_holder->file;
      if (file.born_ns() < facts.newest_birth_ns) continue;
      facts.newest_birth_ns = file.born_ns();
      facts.owner = file.owner;
    }
  } else if (!facts.engines.marked) {
    const auto seen = std::ranges::find_if(snapshot.unfixed, [&](const Shard* shard) {
      return shard->process && (!rank || snapshot.ranks.at(*rank).contains(shard));
    });
    if (seen != snapshot.unfixed.end()) facts.processes = {(*seen)->process.value_or(host::Identity())};
  }
}

/// A gauge that keeps the values of dead writers can show for ever the work that they died with.
std::string FindLeftovers(const Snapshot& snapshot, RankId rank, const merge::RankFamily& gauge) {
  if (!gauge.is_gauge() || gauge.policy.by_engine()) return "";
  const auto may_be_left = [&](const auto& holder) {
    const Liveness liveness = holder.first->liveness;
    const bool counts = liveness == Liveness::kUnknown || (liveness == Liveness::kDead && !gauge.mode.in_force.live);
    return counts && HasSet(*holder.first, holder.second, snapshot.rank_label, rank);
  };
  if (std::ranges::none_of(gauge.MetricIn(snapshot).holders, may_be_left)) return "";
  return gauge.name() + " may hold the values of dead writers";
}

void ExamineSignals(const Snapshot& snapshot, const merge::MergedRank& rank, const Settings& settings,
                    SignalCache& cache, RankFacts& facts) {
  if (!rank.values && HasSignals(settings.signals, *rank.plan)) return;
  const Signals& signals = facts.signals.emplace(cache.Of(settings, rank));
  for (const std::string_view name : {kRunning, kQueued}) {
    if (ValueOf(signals, name).value_or(0) <= 0) continue;
    for (const std::string_view metric : settings.signals.find(name)->second.Families()) {
      const merge::RankFamily* family = rank.plan->Find(metric);
      if (family != nullptr && facts.doubt.empty()) facts.doubt = FindLeftovers(snapshot, LabelledId(rank), *family);
    }
  }
  if (rank.values && !rank.values->held_back.empty()) facts.doubt = "a dead replica may hide its progress";
  if (!facts.unreadable.empty()) facts.doubt = facts.unreadable;
}

}  // namespace

RankFacts Examine(const Snapshot& snapshot, const merge::MergedRank& rank, const Settings& settings,
                  SignalCache& signals) {
  RankFacts facts{.shards = rank.shards, .engines = rank.plan->engines, .history = snapshot.engine_history};
  facts.history.disproved = {};
  const snapshot::Metric* marker = snapshot.Find(rank.plan->rules->engine_marker, Type::kGauge);
  const RankId labelled = LabelledId(rank);
  if (labelled) KeepOwnHistory(snapshot.ranks.at(*labelled), facts.history);
  const bool is_loading =
      rank.plan->Find(rank.plan->rules->startup_metric) != nullptr && !HasSignals(settings.signals, *rank.plan);
  facts.declares_marker = (marker != nullptr && (!labelled || rank.plan->Find(marker->name) != nullptr)) || is_loading;
  if (marker != nullptr) ExamineEngines(snapshot, labelled, *marker, facts);
  facts.needs_every_engine = rank.plan->has_replicated_engines();
  ExamineWriters(snapshot, labelled, facts);
  if (marker != nullptr && marker->overflow) facts.unreadable = marker->name + " is over a limit";
  ExamineSignals(snapshot, rank, settings, signals, facts);
  return facts;
}

}  // namespace multiproc::health
