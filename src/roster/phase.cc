#include <algorithm>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "multiproc/roster/roster.h"
#include "multiproc/shard/archive.h"

namespace multiproc::roster {
namespace {

using snapshot::Shard;

void Set(Roster& roster, Phase phase, std::string reason) {
  roster.phase = phase;
  roster.reason = std::move(reason);
}

std::int64_t LastWrittenOf(const snapshot::Snapshot& snapshot) {
  std::int64_t last = 0;
  for (const Shard* shard : snapshot.shards) {
    if (shard->dead() && !shard::IsArchive(shard->name)) last = std::max(last, LastWritten(shard));
  }
  return last;
}

/// Its series stay when the server is restarted in the same directory, with or without that rank.
void OfDeadLabelRank(const Facts& facts, Roster& roster) {
  const auto came_later = [&](const Shard* shard) {
    return shard->dead() || (shard->process && host::StartedAfter(*shard->process, roster.last_written_ns));
  };
  roster.state = RankState::kDown;
  const bool has_restarted =
      facts.directory.shard_tally[Liveness::kAlive] > 0 && std::ranges::all_of(facts.directory.unfixed, came_later);
  roster.of_earlier_run = has_restarted && facts.place.other_ranks_run;
  if (!has_restarted) {
    Set(roster, Phase::kDown, "every writer is dead");
  } else if (roster.of_earlier_run && !facts.place.is_expected) {
    Set(roster, Phase::kUnknown, "it has only the series of an earlier run");
  } else {
    Set(roster, Phase::kStarting, "the server has new writers, and none for this rank yet");
  }
}

bool IsRunByEngines(const Facts& facts, const Roster& roster) {
  const Criteria& criteria = *facts.criteria;
  const auto has_any = [&](const snapshot::Names& names) { return !FindNamed(facts.snapshot.metrics, names).empty(); };
  return criteria.engines > 0 || roster.engines.marked || criteria.marker.IsDeclared(facts.snapshot.metrics) ||
         (has_any(criteria.startup_metrics) && !has_any(criteria.signal_metrics));
}

void OfEngines(const Facts& facts, const EngineCensus& census, Roster& roster) {
  constexpr std::size_t kDeadNamed = 3;
  std::set<std::string_view> living;
  for (const Shard* shard : census.living) living.insert(shard->name.id);
  const std::size_t expected = facts.criteria->engines;
  const std::size_t wanted = expected > 0 && !facts.criteria->marker.has_replicas()
                                 ? expected
                                 : std::max(expected, living.size() + census.lost.size());
  roster.awaits_first_engine = living.empty() && !roster.engines.down && !census.restarted;
  roster.has_stand_in = roster.awaits_first_engine && expected == 0 && !roster.engines.ids.empty();
  if (living.empty() && census.restarted && roster.shards.MostAlive() != Liveness::kDead) {
    Set(roster, Phase::kStarting, "it has new writers, and no engine yet");
  } else if (roster.engines.down) {
    Set(roster, Phase::kDown, roster.engines.marked ? "every engine is dead" : "every writer is dead");
  } else if (living.empty()) {
    Set(roster, Phase::kStarting, "no engine has set the marker yet");
  } else if (living.size() < wanted) {
    std::vector<std::string> dead = census.lost;
    for (const Shard* shard : census.dead) {
      if (census.lost.empty() && !census.restarted && dead.size() < kDeadNamed) dead.push_back(shard->name.id);
    }
    roster.missing_engines = fmt::format("it has {} of {} engines", living.size(), wanted);
    if (!dead.empty()) roster.missing_engines += "; dead: " + Join(dead, ", ");
    Set(roster, dead.empty() ? Phase::kStarting : Phase::kDown, roster.missing_engines);
  } else if (std::ranges::any_of(census.chosen, &Shard::inherited)) {
    Set(roster, Phase::kUnknown, "an earlier run left its engine's gauges, and none has changed since");
  }
  if (roster.phase != Phase::kRunning && !roster.unreadable.empty()) Set(roster, Phase::kUnknown, roster.unreadable);
}

/// For a rank with no engines, and no writer that may be alive.
void OfApplication(const Facts& facts, Roster& roster) {
  Roster::Memory& memory = roster.memory;
  memory.traces.directory = facts.place.directory;
  memory.traces.owner = memory.shards_owner.value_or(facts.place.status->owner);
  memory.traces.last_change_ns = memory.newest_birth_ns != 0 ? memory.newest_birth_ns : facts.place.status->modified_ns;
  roster.phase_is_from_table = true;
  SearchResult found{.doubt = "the host's processes have not been looked at yet"};
  if (facts.table != nullptr && facts.table->as_of > memory.silent_since) {
    found = FindApplication(*facts.table, memory.traces);
  } else {
    roster.awaited_table = memory.silent_since;
  }

  const std::string seen = roster.never_used ? "it has no shards" : "every writer is dead";
  const bool may_run = found.process || (roster.never_used && !found.doubt.empty());
  roster.state = may_run ? RankState::kUp : RankState::kDown;
  if (found.process) {
    Set(roster, Phase::kYetToWrite,
        fmt::format("its process {} is running, and has written nothing yet", found.process->pid));
  } else if (found.doubt.empty()) {
    Set(roster, Phase::kDown, seen + ", and no Python process was started with its directory");
  } else {
    Set(roster, Phase::kUnknown, seen + ", but " + found.doubt);
  }
}

}  // namespace

void FindPhase(const Facts& facts, const EngineCensus& census, Roster& roster) {
  roster.state = roster.engines.down ? RankState::kDown : RankState::kUp;
  if (!facts.place.is_rank) return;
  const bool is_silent = roster.shards.MostAlive() == Liveness::kDead;
  if (is_silent || roster.engines.down) roster.last_written_ns = LastWrittenOf(facts.snapshot);
  if (is_silent && facts.place.has_label_ranks) {
    OfDeadLabelRank(facts, roster);
  } else if (IsRunByEngines(facts, roster)) {
    OfEngines(facts, census, roster);
  } else if (is_silent && facts.place.rank && roster.never_used) {
    // A launcher makes a rank's directory just before the process that is to use it.
    Set(roster, Phase::kUnknown, "it has no shards yet");
  } else if (is_silent && !facts.place.status) {
    Set(roster, Phase::kUnknown, "it has no live writer, and its processes are not looked for");
  } else if (is_silent) {
    OfApplication(facts, roster);
  }
}

}  // namespace multiproc::roster
