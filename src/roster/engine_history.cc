#include "multiproc/roster/engine_history.h"

#include <algorithm>

namespace multiproc::roster {
namespace {

using snapshot::Shard;
using snapshot::Snapshot;

/// Whether the writer of `live` was running by the time that `dead` was last written.
bool Overlapped(const Shard* live, const Shard* dead) {
  return live->process && host::StartedBefore(*live->process, LastWritten(dead));
}

/// Whether the times of the files show a whole new run: several writers have died, and all the living came after them.
bool AreAllNew(const ShardList& shards) {
  std::set<std::string_view> dead;
  std::int64_t last_written = 0;
  for (const Shard* shard : shards) {
    if (!shard->dead()) continue;
    dead.insert(shard->name.id);
    last_written = std::max(last_written, LastWritten(shard));
  }
  return dead.size() > 1 && std::ranges::all_of(shards, [&](const Shard* shard) {
           return shard->dead() || (shard->process && host::StartedAfter(*shard->process, last_written));
         });
}

bool HasFile(const auto& shards, const FileId& file) {
  return std::ranges::any_of(shards, [&](const Shard* shard) { return shard->file.id == file; });
}

bool HasCounted(const Snapshot& snapshot, const std::string& id) {
  return std::ranges::any_of(snapshot.unfixed, [&](const Shard* shard) {
    return shard->name.id == id && !shard->is_gauge() &&
           std::ranges::any_of(shard->entries.values, [](double value) { return value != 0; });
  });
}

bool IsCompanion(const Shard& shard, const EngineHistory& history) {
  const auto known = history.companions.find(shard.file.id);
  return !shard.dead() && known != history.companions.end() &&
         (!known->second || !shard.process || known->second == shard.process);
}

void NoteDepartures(const Snapshot& snapshot, const EngineCensus& census, const std::set<host::Identity>& running_on,
                    EngineHistory& history) {
  std::erase_if(history.lost, [&](const auto& lost) { return HasFile(census.living, lost.first); });
  ShardList in_use(snapshot.unfixed.begin(), snapshot.unfixed.end());
  std::erase_if(in_use, std::mem_fn(&Shard::dead));
  for (auto next = history.running.begin(); next != history.running.end();) {
    const auto known = next++;
    auto& [file, engine] = *known;
    if (HasFile(census.living, file)) continue;
    const bool has_unset_marker = HasFile(in_use, file);
    const bool is_deleted = !has_unset_marker && !HasFile(census.dead, file);
    if (is_deleted && engine.process && running_on.contains(*engine.process)) {
      engine.may_be_replaced = true;
      continue;
    }
    // Where the process cannot be seen, `mark_process_dead` is told from a wipe by the shards that it leaves.
    const bool is_wiped = is_deleted && !engine.process && in_use.empty();
    auto departed = history.running.extract(known);
    if (has_unset_marker || is_wiped) continue;
    history.lost.insert(std::move(departed));
    history.restarted = false;
  }
  const auto is_companion = [&](const Shard* shard) { return IsCompanion(*shard, history); };
  if (history.lost.empty() || snapshot.shard_tally[Liveness::kAlive] == 0 || std::ranges::any_of(in_use, is_companion))
    return;
  history.lost.clear();
  history.restarted = true;
}

void NoteArrivals(const Snapshot& snapshot, const ShardList& chosen, EngineHistory& history) {
  auto& [running, lost, companions, restarted] = history;
  const auto newcomers =
      std::ranges::count_if(chosen, [&](const Shard* shard) { return !history.running.contains(shard->file.id); });
  if (newcomers > 0 && running.empty()) lost.clear();
  for (auto left = newcomers; left > 0 && !lost.empty(); --left) lost.erase(lost.begin());
  for (auto& [file, engine] : running)
    engine.may_be_replaced = engine.may_be_replaced || (newcomers > 0 && HasCounted(snapshot, engine.id));
  for (const Shard* shard : chosen) {
    EngineHistory::Engine& engine = running[shard->file.id];
    engine.id = shard->name.id;
    engine.process = shard->process;
  }
  // The engines of one server are started together.
  for (auto& [file, engine] : running) {
    if (newcomers > 0 && engine.process && chosen.front()->process &&
        host::StartGap(*engine.process, *chosen.front()->process) > std::chrono::minutes(1))
      engine.may_be_replaced = true;
  }
  decltype(history.companions) remaining;
  for (const Shard* shard : snapshot.unfixed) {
    if (chosen.empty() ? IsCompanion(*shard, history) : !shard->dead())
      remaining.emplace(shard->file.id, shard->process);
  }
  companions = std::move(remaining);
}

}  // namespace

ShardList ChooseEngines(ShardList candidates) {
  std::ranges::sort(candidates, [](const Shard* a, const Shard* b) { return Prevails(*a, *b); });
  // A process that reuses an old engine's pid finds that engine's marker in its shard.
  const auto is_unproven = [](const Shard* shard) { return shard->liveness != Liveness::kAlive || shard->inherited; };
  if (std::ranges::all_of(candidates, is_unproven)) {
    candidates.resize(std::min<std::size_t>(candidates.size(), 1));
  } else {
    std::erase_if(candidates, is_unproven);
  }
  return candidates;
}

EngineCensus TakeCensus(const Snapshot& snapshot, const Marker& marker, const std::set<host::Identity>& running_on,
                        EngineHistory& history) {
  EngineCensus census;
  for (const Shard* shard : marker.Setters(snapshot)) (shard->dead() ? census.dead : census.living).push_back(shard);
  NoteDepartures(snapshot, census, running_on, history);

  const ShardList claimants = census.living;
  const Shard* last_dead = census.dead.empty() ? nullptr : std::ranges::max(census.dead, {}, snapshot::LastWritten);
  const auto ran_beside_last_dead = [&](const Shard* shard) {
    return last_dead != nullptr && Overlapped(shard, last_dead);
  };
  std::erase_if(census.living, [&](const Shard* shard) {
    return shard->inherited && ((!history.lost.empty() && IsCompanion(*shard, history)) || ran_beside_last_dead(shard));
  });
  census.chosen = ChooseEngines(census.living);
  // A writer that has only inherited the marker gives way to one that has set it.
  for (const Shard* shard : claimants) {
    if (std::ranges::count(census.chosen, shard) == 0) history.running.erase(shard->file.id);
  }
  census.restarted = history.restarted;
  NoteArrivals(snapshot, census.chosen, history);

  for (const auto& [file, engine] : history.lost)
    (engine.may_be_replaced && !census.chosen.empty() ? census.ended : census.lost).push_back(engine.id);
  if (!history.lost.empty() || last_dead == nullptr) return census;
  if (census.chosen.empty()) {
    census.restarted = census.restarted || AreAllNew(marker.Declarers(snapshot));
  } else if (std::ranges::all_of(census.chosen, ran_beside_last_dead)) {
    census.ended.push_back(last_dead->name.id);
  }
  return census;
}

}  // namespace multiproc::roster
