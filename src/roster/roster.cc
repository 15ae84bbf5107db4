#include "multiproc/roster/roster.h"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

namespace multiproc::roster {
namespace {

using snapshot::Shard;
using snapshot::Snapshot;

std::set<FileId> MarkedFiles(const Snapshot& snapshot, const Marker& marker) {
  std::set<FileId> files;
  for (const Shard* shard : marker.Setters(snapshot, false)) files.insert(shard->file.id);
  return files;
}

/// Only a dead rank's phase depends on the rest of its directory.
std::pair<std::uint64_t, std::uint64_t> SerialsOf(const Facts& facts) {
  return {facts.snapshot.serial,
          facts.snapshot.shard_tally.MostAlive() == Liveness::kDead ? facts.directory.serial : 0};
}

Clock::time_point TimeOf(const host::ProcessTable* table) {
  return table != nullptr ? table->read_at : Clock::time_point();
}

/// Where no writer has set the marker, any that has set an engine gauge stands in. Nothing if there is no such gauge.
std::optional<ShardList> FindStandIns(const Snapshot& snapshot, const Criteria& criteria) {
  std::optional<ShardList> stand_ins;
  if (!criteria.is_engine_gauge) return stand_ins;
  for (const snapshot::Metric& metric : snapshot.metrics | std::views::values) {
    if (metric.type != Type::kGauge || !criteria.is_engine_gauge(metric.name, snapshot.LeaderOf(metric).name.mode))
      continue;
    if (!stand_ins) stand_ins.emplace();
    snapshot.ForEachHolderNotDead(metric, [&](const Shard& shard, const snapshot::HeldEntries& held) {
      if (HasSet(shard, held)) stand_ins->push_back(&shard);
    });
  }
  return stand_ins;
}

void FindEngines(const Facts& facts, const EngineCensus& census, Roster& roster) {
  Engines& engines = roster.engines;
  engines.marked = !census.lost.empty() || !census.dead.empty() || !roster.memory.marked.empty();
  engines.down = engines.marked ? census.living.empty()
                                : roster.shards.total() > 0 && roster.shards.MostAlive() == Liveness::kDead;
  const std::optional<ShardList> stand_ins =
      engines.marked ? std::nullopt : FindStandIns(facts.snapshot, *facts.criteria);
  roster.memory.writes = stand_ins ? std::optional(facts.snapshot.writes) : std::nullopt;
  for (const Shard* shard : stand_ins ? ChooseEngines(*stand_ins) : census.chosen) {
    if (engines.places.try_emplace(shard->name.id, engines.ids.size()).second) engines.ids.push_back(shard->name.id);
  }
  // What label ranks have in common is no launcher's.
  engines.marked = engines.marked || (facts.place.has_label_ranks && !facts.place.rank);

  roster.is_certain = roster.shards[Liveness::kAlive] > 0;
  for (const Shard* shard : census.chosen) {
    if (shard->process) roster.engine_processes.push_back(*shard->process);
    roster.is_certain = roster.is_certain && shard->liveness == Liveness::kAlive;
    roster.taken_over = roster.taken_over || shard->taken_over;
  }
  if (roster.engine_processes.size() < census.chosen.size()) roster.engine_processes.clear();
  if (!roster.engine_processes.empty()) roster.memory.last_engines = roster.engine_processes;
  roster.ended_engines = census.ended;

  Activity& activity = roster.activity = {.writer = roster.shards.MostAlive()};
  for (const Shard* shard : facts.criteria->marker.Setters(facts.snapshot)) {
    activity.engine = std::min(activity.engine.value_or(Liveness::kDead), shard->liveness);
    if (shard->dead() && shard->evidence != Evidence::kLeaseFree) activity.orphaned.push_back(shard->file.id);
  }
}

/// The processes of its live shards. Where an id leads to none, the table tells who holds the file.
std::set<host::Identity> FindWriters(const Facts& facts, const Roster& previous, Roster& roster) {
  std::set<host::Identity> writers;
  std::set<FileId> nameless;
  Tally unheld;
  for (const Shard* shard : facts.snapshot.unfixed) {
    if (shard->process) writers.insert(*shard->process);
    if (shard->process || shard->dead()) continue;
    nameless.insert(shard->file.id);
    if (facts.table == nullptr) continue;
    const auto holders = facts.table->HoldersOf(shard->file.id);
    const bool has_writer = std::ranges::any_of(holders, [](const auto& holder) { return holder.shard.writes; });
    for (const auto& [process, held] : holders) {
      if (held.writes || !has_writer) writers.insert(process.identity);
    }
    if (holders.empty()) ++unheld[shard->liveness];
  }
  Roster::Memory& memory = roster.memory;
  if (!std::ranges::includes(memory.nameless, nameless)) memory.nameless_since = facts.now;
  memory.nameless = std::move(nameless);
  if (facts.table != nullptr && facts.table->as_of > memory.nameless_since) {
    // Where liveness is unknown, the shards that nobody is seen to hold are taken for those of dead writers.
    roster.has_unseen_writers = unheld[Liveness::kAlive] > 0 || (unheld.total() > 0 && writers.empty());
  } else if (roster.shards.MostAlive() != Liveness::kDead) {
    roster.has_unseen_writers = previous.has_unseen_writers;
    if (facts.criteria->needs_processes) roster.awaited_table = std::max<std::uint64_t>(memory.nameless_since, 1);
  }
  return writers;
}

void NoteTraces(const Facts& facts, Roster& roster) {
  constexpr std::size_t kMostCommands = 16;
  Roster::Memory& memory = roster.memory;
  if (roster.shards[Liveness::kAlive] > 0) memory.traces.writers_hidden = true;
  for (const Shard* shard : facts.snapshot.unfixed) {
    if (!shard->process) continue;
    memory.traces.writers_hidden = false;
    if (memory.traces.commands.size() >= kMostCommands) memory.traces.commands.clear();
    memory.traces.commands.insert(shard->process->command);
  }
  if (roster.shards.MostAlive() != Liveness::kDead) {
    memory.silent_since = 0;
    return;
  }
  if (memory.silent_since == 0) memory.silent_since = facts.now;
  for (const snapshot::Metric& metric : facts.snapshot.metrics | std::views::values) {
    const FileStatus& file = metric.newest_holder->file;
    if (file.born_ns() >= memory.newest_birth_ns)
      std::tie(memory.newest_birth_ns, memory.shards_owner) = std::pair(file.born_ns(), file.owner);
  }
}

std::string FindUnreadable(const Facts& facts) {
  const Marker& marker = facts.criteria->marker;
  if (marker.IsOverLimit(facts.snapshot)) return marker.names().front() + " is over a limit";
  const auto in_use = std::ranges::find_if_not(facts.snapshot.troubled, &Shard::dead);
  return in_use != facts.snapshot.troubled.end() ? (*in_use)->file_name + " cannot be read in full" : "";
}

/// The table shows those whose shards were deleted before the store came to them.
std::set<host::Identity> FindRunningOn(const Facts& facts, const std::set<host::Identity>& writers) {
  std::set<host::Identity> running_on = facts.running_on;
  for (const host::Identity& writer : writers) {
    const host::Process* process = facts.table != nullptr ? facts.table->Find(writer) : nullptr;
    if (process != nullptr && process->Any(&host::HeldShard::deleted)) running_on.insert(writer);
  }
  return running_on;
}

std::string RunsOn(pid_t process) {
  return fmt::format("its process {} runs on with shards that were deleted", process);
}

}  // namespace

std::string_view ToString(RankState state) {
  constexpr std::array<std::string_view, 3> kNames = {"up", "down", "missing"};
  return kNames.at(static_cast<std::size_t>(state));
}

void Activity::operator+=(const Activity& other) {
  writer = std::min(writer, other.writer);
  if (other.engine) engine = std::min(engine.value_or(Liveness::kDead), *other.engine);
  orphaned.insert(orphaned.end(), other.orphaned.begin(), other.orphaned.end());
}

std::optional<pid_t> Roster::FindRunningOn(const std::set<host::Identity>& running_on) const {
  for (const host::Identity& process : running_on) {
    if (memory.last_engines.empty() || std::ranges::count(memory.last_engines, process) > 0) return process.pid;
  }
  return std::nullopt;
}

bool IsCurrent(const Roster& roster, const Facts& facts) {
  const Roster::Memory& memory = roster.memory;
  return memory.serials == SerialsOf(facts) && memory.criteria == facts.criteria && roster.place == facts.place &&
         memory.table == TimeOf(facts.table) && memory.running_on == facts.running_on &&
         memory.writes.value_or(facts.snapshot.writes) == facts.snapshot.writes &&
         memory.marked == MarkedFiles(facts.snapshot, facts.criteria->marker);
}

bool NeedsAllValues(const Roster& previous, const Snapshot& snapshot, const Criteria& criteria) {
  return previous.memory.writes || previous.memory.marked != MarkedFiles(snapshot, criteria.marker);
}

Roster NextRoster(const Roster& previous, const Facts& facts) {
  const Snapshot& snapshot = facts.snapshot;
  const Marker& marker = facts.criteria->marker;
  Roster roster{.place = facts.place,
                .shards = snapshot.shard_tally,
                .writers = snapshot.writer_tally,
                .unreadable = FindUnreadable(facts),
                .never_used = previous.never_used && snapshot.shards.empty(),
                .memory = previous.memory};
  Roster::Memory& memory = roster.memory;
  const bool is_elsewhere = previous.place.directory != facts.place.directory;
  if (is_elsewhere) memory.silent_since = 0;
  if (is_elsewhere || !memory.criteria || memory.criteria->marker.names() != marker.names()) memory.history = {};
  memory.criteria = facts.criteria;
  memory.serials = SerialsOf(facts);
  memory.marked = MarkedFiles(snapshot, marker);
  memory.running_on = facts.running_on;
  memory.table = TimeOf(facts.table);

  const EngineCensus census = TakeCensus(snapshot, marker, facts.running_on, memory.history);
  FindEngines(facts, census, roster);
  const std::set<host::Identity>& writers = roster.writer_processes = FindWriters(facts, previous, roster);
  const std::array directories = {facts.place.directory, facts.place.root};
  roster.processes =
      facts.table != nullptr ? WithRelatives(writers, *facts.table, directories, facts.criteria->command) : writers;
  NoteTraces(facts, roster);
  FindPhase(facts, census, roster);

  if (census.living.size() > 1 && roster.shards[Liveness::kUnknown] > 0)
    roster.doubt = "the values may be those of a dead engine";
  if (!roster.unreadable.empty()) roster.doubt = roster.unreadable;
  if (const auto process = roster.FindRunningOn(FindRunningOn(facts, writers))) {
    Excuse(roster, *process);
    if (roster.doubt.empty()) roster.doubt = RunsOn(*process);
  }
  if (facts.place.is_expected && snapshot.shards.empty() && roster.phase != Phase::kYetToWrite) {
    roster.state = RankState::kMissing;
    if (roster.never_used)
      std::tie(roster.phase, roster.reason) = std::pair(Phase::kDown, "it is expected, and has no shards");
  }
  return roster;
}

Roster Absent(const Error& why) {
  return {.phase = why.cause == Cause::kNotFound ? Phase::kDown : Phase::kUnknown, .reason = why.message};
}

void Excuse(Roster& roster, pid_t process) {
  if (roster.phase < Phase::kStarting) return;
  roster.phase = Phase::kUnknown;
  roster.reason = RunsOn(process);
  if (roster.state == RankState::kDown && roster.shards.total() == 0) roster.state = RankState::kUp;
}

}  // namespace multiproc::roster
