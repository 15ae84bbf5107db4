#include "multiproc/store/deletion_log.h"

#include <algorithm>
#include <ranges>

#include "multiproc/liveness/lease.h"
#include "multiproc/shard/archive.h"
#include "multiproc/store/shard_lifecycle.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;

/// For how long a loss is reported: as long as it shows in a rate over a usual range.
constexpr auto kRemembered = 1h;
/// With no writer alive, deletions this recent may be the start of a wipe.
constexpr auto kWipeUnderWay = 2s;

/// Its liveness may date from before the events that came with the deletion.
bool IsInUse(const TrackedShard& shard, const watch::Touch& last) {
  if (shard.liveness != Liveness::kAlive) return false;
  if (shard.process) return !process::HasEnded(*shard.process);
  return shard.held || !(last.closed || NeedsReading(shard.state));
}

bool HasOlderShards(const Index& index) {
  return std::ranges::any_of(index.shards() | std::views::values, [](const auto& shard) {
    return !shard->deleted && (shard->state != ShardState::kNew || shard->troubles.any());
  });
}

}  // namespace

bool DeletionLog::NoteDeparture(const TrackedShard& shard, const watch::Touch& last, bool keep) {
  has_departures_ = true;
  if (shard.name.mode.live || shard.state == ShardState::kSuperseded) return false;
  const bool in_use = IsInUse(shard, last);
  // A gauge is no total, so nothing of it is lost once its writer has ended.
  if (!in_use && (shard.is_gauge() || (shard.entries.size() == 0 && !shard.held))) return false;
  // What was moved away may turn up in another directory, and would then be counted twice.
  const bool kept = keep && !last.renamed && shard.state != ShardState::kNew;
  unsettled_[shard.file.id] = {shard.file_name, shard.name, last, shard.process, in_use, kept};
  return kept;
}

void DeletionLog::NoteNothingKept() {
  for (auto& [file, loss] : losses_) loss.kept = false;
  summary_.all_kept = false;
}

bool DeletionLog::Close() {
  std::erase_if(unsettled_, [](const auto& loss) { return !loss.second.last.unlinked; });
  losses_.merge(unsettled_);
  return AnyInUse();
}

void DeletionLog::Inherit(DeletionLog& closed) {
  for (auto& [file, loss] : closed.losses_) loss.last.unlinked = true;
  unsettled_.merge(closed.losses_);
  has_departures_ = true;
}

/// Compaction renames a shard, replaces the archive, and only then unlinks the shard. All three may be news at once.
/// Other tools fold shards into their archives without a sign.
bool DeletionLog::IsFolded(const Loss& loss, const TrackedShards& archives) {
  const bool may_be_ours = !loss.last.unlinked || shard::ParseRetiredId(loss.name.id);
  return !loss.in_use && std::ranges::any_of(archives, [&](const TrackedShard* archive) {
    if (archive->deleted || archive->name.type != loss.name.type) return false;
    return (may_be_ours && NeedsReading(archive->state)) ||
           (archive->state != ShardState::kNew && archive->seal.empty());
  });
}

std::vector<TrackedShard*> DeletionLog::Settle(const Index& index, const TrackedShards& archives,
                                               const TrackedShards& kept, Clock::time_point now) {
  const bool has_departures = std::exchange(has_departures_, false);
  if (!has_departures && (now < next_check_ || (losses_.empty() && summary_.count == 0))) return {};
  next_check_ = now + 500ms;

  // A file that takes another's name without an unlink is a copy of it, as on overlayfs.
  std::set<std::string_view> new_names;
  for (const snapshot::Shard* shard : index.unfixed()) {
    if (!unsettled_.empty() && shard->state == ShardState::kNew) new_names.insert(shard->file_name);
  }
  std::vector<TrackedShard*> unwanted;
  bool is_replaced = false;
  for (auto& [file, loss] : std::exchange(unsettled_, {})) {
    TrackedShard* shard = index.Find(file);
    if (shard != nullptr && !shard->deleted) continue;  // It has come back.
    if (IsFolded(loss, archives) || (!loss.last.unlinked && new_names.contains(loss.file_name))) {
      is_replaced = true;
      if (shard != nullptr) unwanted.push_back(shard);
    } else {
      loss.since = now;
      losses_[file] = std::move(loss);
    }
  }
  CheckWriters(index);

  if (has_departures) {
    last_departure_ = now;
    emptied_ = !is_replaced && !HasOlderShards(index) &&
               std::ranges::all_of(archives, [](const TrackedShard* archive) { return archive->deleted; });
  }
  // A server that clears up as it stops leaves a plain reset too. What is being kept of it stays.
  if (emptied_ && !AnyInUse() && (has_departures || kept.empty())) {
    losses_.clear();
    unwanted.assign(kept.begin(), kept.end());
  }
  Summarise(index, now);
  return unwanted;
}

void DeletionLog::CheckWriters(const Index& index) {
  for (auto& [file, loss] : losses_) {
    if (!loss.in_use) continue;
    const TrackedShard* shard = index.Find(file);
    if (loss.process) {
      loss.in_use = !process::HasEnded(*loss.process);
    } else if (loss.kept) {
      loss.in_use = shard != nullptr && shard->held && liveness::ProbeLease(shard->held) != liveness::Lease::kFree;
    }
  }
}

bool DeletionLog::AnyInUse() const { return std::ranges::any_of(losses_ | std::views::values, &Loss::in_use); }

void DeletionLog::Summarise(const Index& index, Clock::time_point now) {
  std::erase_if(losses_, [&](const auto& entry) {
    const Loss& loss = entry.second;
    return now > loss.since + kRemembered && !(loss.in_use && (loss.process || loss.kept));
  });
  summary_ = {.all_kept = true};
  if (now < last_departure_ + kWipeUnderWay && !AnyInUse() && index.shard_tally()[Liveness::kAlive] == 0) return;
  for (const auto& [file, loss] : losses_) {
    if (summary_.in_use == 0) summary_.example = loss.file_name;
    ++summary_.count;
    summary_.in_use += loss.in_use ? 1 : 0;
    summary_.all_kept = summary_.all_kept && loss.kept;
  }
}

}  // namespace multiproc::store
