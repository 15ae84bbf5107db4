#include "multiproc/store/engine_log.h"

#include <algorithm>
#include <set>

namespace multiproc::store {
namespace {

using snapshot::Shard;
using snapshot::Snapshot;

/// Whether the writer of `live` was running by the time that `dead` was last written.
bool Overlapped(const Shard* live, const Shard* dead) {
  return live->process && host::StartedBefore(*live->process, LastWritten(dead));
}

/// The engines of one server are started together.
bool IsMuchYounger(const Shard* engine, const std::optional<host::Identity>& other) {
  return engine->process && other && host::StartGap(*other, *engine->process) > std::chrono::minutes(1);
}

/// Whether the times of the files show a whole new run: several writers have died, and all the living came after them.
bool AreAllNew(const snapshot::Metric& marker) {
  std::set<std::string_view> dead;
  std::int64_t last_written = 0;
  for (const auto& [shard, holding] : marker.holders) {
    if (!shard->dead()) continue;
    dead.insert(shard->name.id);
    last_written = std::max(last_written, LastWritten(shard));
  }
  return dead.size() > 1 && std::ranges::all_of(marker.holders, [&](const auto& holder) {
           const Shard& shard = *holder.first;
           return shard.dead() || (shard.process && host::StartedAfter(*shard.process, last_written));
         });
}

std::set<FileId> FilesOf(std::span<const Shard* const> shards) {
  std::set<FileId> files;
  for (const Shard* shard : shards) files.insert(shard->file.id);
  return files;
}

std::set<FileId> FilesInUse(const Snapshot& snapshot) {
  std::set<FileId> files;
  for (const Shard* shard : snapshot.unfixed) {
    if (!shard->dead()) files.insert(shard->file.id);
  }
  return files;
}

std::set<std::string_view> IdsThatHaveCounted(const Snapshot& snapshot) {
  std::set<std::string_view> ids;
  for (const Shard* shard : snapshot.unfixed) {
    if (!shard->is_gauge() && std::ranges::any_of(shard->entries.values, [](double value) { return value != 0; }))
      ids.insert(shard->name.id);
  }
  return ids;
}

}  // namespace

snapshot::EngineHistory EngineLog::Update(const Snapshot& snapshot, const std::string& marker) {
  if (marker != marker_) *this = EngineLog();
  marker_ = marker;
  Marked marked;
  const snapshot::Metric* metric = snapshot.Find(marker, Type::kGauge);
  if (metric != nullptr) {
    for (const auto& [shard, holding] : metric->holders) {
      if (HasSet(*shard, holding)) (shard->dead() ? marked.dead : marked.not_dead).push_back(shard);
    }
  }
  NoteDepartures(snapshot, marked);
  NoteRestart(snapshot);

  snapshot::EngineHistory history{.restarted = restarted_};
  const Shard* last_dead = marked.dead.empty() ? nullptr : std::ranges::max(marked.dead, {}, snapshot::LastWritten);
  for (const Shard* shard : marked.not_dead) {
    if (!shard->inherited) continue;
    if ((!lost_.empty() && IsWitness(*shard)) || (last_dead != nullptr && Overlapped(shard, last_dead)))
      history.disproved.insert(shard);
  }
  Shards candidates = marked.not_dead;
  std::erase_if(candidates, [&](const Shard* shard) { return history.disproved.contains(shard); });
  const Shards engines = ChooseEngines(std::move(candidates));
  NoteArrivals(snapshot, marked, engines);
  NoteWitnesses(snapshot, !engines.empty());
  if (engines.empty() && lost_.empty() && last_dead != nullptr && AreAllNew(*metric)) history.restarted = true;

  for (const auto& [file, engine] : lost_)
    (engine.relieved && !engines.empty() ? history.outlived : history.lost).push_back(engine.id);
  if (lost_.empty() && last_dead != nullptr && !engines.empty() &&
      std::ranges::all_of(engines, [&](const Shard* engine) { return Overlapped(engine, last_dead); }))
    history.outlived.push_back(last_dead->name.id);
  return history;
}

void EngineLog::NoteDepartures(const Snapshot& snapshot, const Marked& marked) {
  const std::set<FileId> present = FilesOf(marked.not_dead);
  std::erase_if(lost_, [&](const auto& lost) { return present.contains(lost.first); });
  if (std::ranges::all_of(engines_, [&](const auto& known) { return present.contains(known.first); })) return;

  const std::set<FileId> dead = FilesOf(marked.dead);
  const std::set<FileId> in_use = FilesInUse(snapshot);
  for (auto next = engines_.begin(); next != engines_.end();) {
    const auto known = next++;
    auto& [file, engine] = *known;
    if (present.contains(file)) continue;
    const bool has_unset_marker = in_use.contains(file);
    const bool is_deleted = !has_unset_marker && !dead.contains(file);
    if (is_deleted && engine.process && !host::HasEnded(*engine.process)) {
      engine.relieved = true;
      continue;
    }
    // Where the process cannot be seen, `mark_process_dead` is told from a wipe by the shards that it leaves.
    const bool is_wiped = is_deleted && !engine.process && in_use.empty();
    auto departed = engines_.extract(known);
    if (has_unset_marker || is_wiped) continue;
    lost_.insert(std::move(departed));
    restarted_ = false;
  }
}

void EngineLog::NoteRestart(const Snapshot& snapshot) {
  if (lost_.empty() || snapshot.shard_tally[Liveness::kAlive] == 0) return;
  if (std::ranges::any_of(snapshot.unfixed, [&](const Shard* shard) { return IsWitness(*shard); })) return;
  lost_.clear();
  restarted_ = true;
}

void EngineLog::NoteArrivals(const Snapshot& snapshot, const Marked& marked, const Shards& engines) {
  // A writer that has only inherited the marker gives way to one that has set it.
  const std::set<FileId> chosen = FilesOf(engines);
  for (const Shard* shard : marked.not_dead) {
    if (!chosen.contains(shard->file.id)) engines_.erase(shard->file.id);
  }
  auto newcomers = std::ranges::count_if(chosen, [&](const FileId& file) { return !engines_.contains(file); });
  if (newcomers > 0 && engines_.empty()) lost_.clear();
  for (; newcomers > 0 && !lost_.empty(); --newcomers) lost_.erase(lost_.begin());
  if (newcomers > 0 && !engines_.empty()) {
    const std::set<std::string_view> counted = IdsThatHaveCounted(snapshot);
    for (auto& [file, engine] : engines_) engine.relieved = engine.relieved || counted.contains(engine.id);
  }
  for (const Shard* shard : engines) {
    Engine& engine = engines_[shard->file.id];
    engine.id = shard->name.id;
    engine.process = shard->process;
  }
  if (newcomers == 0) return;
  for (auto& [file, engine] : engines_)
    engine.relieved = engine.relieved || IsMuchYounger(engines.front(), engine.process);
}

void EngineLog::NoteWitnesses(const Snapshot& snapshot, bool has_engine) {
  const std::pair state(snapshot.serial, has_engine);
  if (std::exchange(witnessed_, state) == state || (!has_engine && witnesses_.empty())) return;
  decltype(witnesses_) witnesses;
  for (const Shard* shard : snapshot.unfixed) {
    if (has_engine ? !shard->dead() : IsWitness(*shard)) witnesses.emplace(shard->file.id, shard->process);
  }
  witnesses_ = std::move(witnesses);
}

bool EngineLog::IsWitness(const Shard& shard) const {
  const auto witness = witnesses_.find(shard.file.id);
  return !shard.dead() && witness != witnesses_.end() &&
         (!witness->second || !shard.process || witness->second == shard.process);
}

}  // namespace multiproc::store
