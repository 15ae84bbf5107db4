#include "multiproc/store/deletion_log.h"

#include <algorithm>
#include <ranges>

#include "multiproc/roster/writer.h"
#include "multiproc/store/shard_lifecycle.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;

/// With no writer alive, deletions this recent may be the start of a wipe.
constexpr auto kWipeUnderWay = 2s;
/// Another tool deletes what it has folded within this time.
constexpr auto kForeignFolding = 5s;

bool HasOlderShards(const Index& index) {
  return std::ranges::any_of(index.shards() | std::views::values, [](const auto& shard) {
    return !shard->deleted && (shard->state != ShardState::kNew || shard->troubles.any());
  });
}

}  // namespace

void DeletionLog::FindMasters(std::span<const FileId> directories) {
  for (const host::Identity& writer : std::exchange(new_writers_, {})) {
    const auto identity = host::Find(writer.parent);
    if (!identity || parents_.contains(*identity)) continue;
    std::erase_if(parents_, [this](const auto& known) { return !processes_.Runs(known.first); });
    // A short-lived writer may have gone already, and would be in no table.
    const host::Process child =
        host::Inspect(writer.pid)
            .value_or(host::Process{
                writer, writer.forked ? host::Process::Origin::kFork : host::Process::Origin::kMultiprocessing});
    const auto parent = host::Inspect(writer.parent);
    parents_[*identity] = parent && IsMaster(*parent, child, directories);
  }
}

std::vector<host::Identity> DeletionLog::RunningMasters() const {
  std::vector<host::Identity> masters;
  for (const auto& [parent, is_master] : parents_) {
    if (is_master && processes_.Runs(parent)) masters.push_back(parent);
  }
  return masters;
}

/// Its liveness may date from before the events that came with the deletion.
bool DeletionLog::IsInUse(const TrackedShard& shard, const locate::Touch& last) {
  if (shard.liveness != Liveness::kAlive) return false;
  if (shard.process) return processes_.Runs(*shard.process);
  if (shard.held) return roster::ProbeLease(shard.held) != roster::Lease::kFree;
  return !last.closed && !NeedsReading(shard.state);
}

void DeletionLog::NoteArrival(const FileId& file) {
  losses_.erase(file);
  last_writers_.erase(file);
}

void DeletionLog::FindRunningOn() {
  std::erase_if(last_writers_, [this](const auto& last) { return !processes_.Runs(last.second); });
  const auto writers = last_writers_ | std::views::values;
  running_on_ = {writers.begin(), writers.end()};
}

bool DeletionLog::NoteDeparture(const TrackedShard& shard, const locate::Touch& last, bool keep) {
  if (!std::exchange(has_departures_, true)) processes_.Forget();
  if (shard.process) last_writers_[shard.file.id] = *shard.process;
  if (shard.name.mode.live || shard.state == ShardState::kSuperseded) return false;
  const bool in_use = IsInUse(shard, last);
  // A gauge is no total, so nothing of it is lost once its writer has ended.
  if (!in_use && (shard.is_gauge() || (shard.entries.size() == 0 && !shard.held))) return false;
  // What was moved away may turn up in another directory, and would then be counted twice.
  const bool kept = keep && !last.moved_out && shard.state != ShardState::kNew;
  unsettled_[shard.file.id] = {shard.file_name, shard.name, last, shard.process, in_use, kept};
  return kept;
}

void DeletionLog::NoteArchive(const TrackedShard& archive, Clock::time_point now) {
  if (!has_started_ || archive.entries.size() == 0) return;
  if (archive.seal.empty()) {
    foreign_writes_[archive.name.type] = now;
  } else {
    newly_sealed_.insert(archive.name.type);
  }
}

void DeletionLog::NoteInUse(const TrackedShard& shard, const host::Identity& writer) {
  last_writers_[shard.file.id] = writer;
  losses_[shard.file.id] = {shard.file_name, shard.name, {.unlinked = true}, writer, true, true, Clock::now()};
}

void DeletionLog::NoteDropped() {
  losses_[FileId()] = {.file_name = "a shard whose counts are not all kept", .since = Clock::now()};
  next_check_ = {};
}

bool DeletionLog::Keeps(const FileId& file) const {
  const auto loss = losses_.find(file);
  return loss != losses_.end() && loss->second.kept;
}

std::optional<LostDirectory> DeletionLog::Close(const Index& index) {
  // Shards that went with their directory matter only if another takes its place.
  std::erase_if(unsettled_, [](const auto& loss) { return !loss.second.last.unlinked && !loss.second.in_use; });
  for (Loss& loss : unsettled_ | std::views::values) {
    loss.kept = loss.kept && loss.last.unlinked;
    loss.since = Clock::now();
  }
  losses_.merge(unsettled_);
  CheckWriters(index);
  FindRunningOn();
  if (!AnyInUse() && running_on_.empty()) return std::nullopt;
  LostDirectory remains{.writers = running_on_};
  for (const Loss& loss : losses_ | std::views::values) {
    remains.has_kept = remains.has_kept || loss.kept;

    if (loss.last.unlinked) Count(loss, remains.deleted);
  }
  return remains;
}

void DeletionLog::Inherit(DeletionLog& closed) {
  losses_.merge(closed.losses_);
  last_writers_.merge(closed.last_writers_);
  has_departures_ = true;
}

/// Compaction renames a shard, replaces the archive, and only then unlinks the shard. All three may be news at once.
/// Other tools fold shards into their archives without a sign.
bool DeletionLog::IsFolded(const Loss& loss, Clock::time_point now) const {
  const bool may_be_ours = loss.last.retired || !loss.last.unlinked;
  const auto foreign = foreign_writes_.find(loss.name.type);
  return !loss.in_use && ((may_be_ours && newly_sealed_.contains(loss.name.type)) ||
                          (foreign != foreign_writes_.end() && now < foreign->second + kForeignFolding));
}

bool DeletionLog::JudgeDepartures(const Index& index, Clock::time_point now, std::vector<TrackedShard*>& unwanted) {
  if (unsettled_.empty()) return false;
  // A file that takes another's name without an unlink is a copy of it, as on overlayfs.
  std::set<std::string_view> new_names;
  for (const snapshot::Shard* shard : index.unfixed()) {
    if (shard->state == ShardState::kNew) new_names.insert(shard->file_name);
  }
  bool any = false;
  for (auto& [file, loss] : std::exchange(unsettled_, {})) {
    TrackedShard* shard = index.Find(file);
    if (shard != nullptr && !shard->deleted) continue;  // It has come back.
    if (IsFolded(loss, now) || (!loss.last.unlinked && new_names.contains(loss.file_name))) {
      any = true;
      if (shard != nullptr) unwanted.push_back(shard);
    } else {
      loss.since = now;
      losses_[file] = std::move(loss);
    }
  }
  return any;
}

std::vector<TrackedShard*> DeletionLog::Settle(const Index& index, const TrackedShards& kept, Clock::time_point now) {
  std::vector<TrackedShard*> unwanted;
  if (awaits_master_) processes_.Forget();
  FindRunningOn();
  const bool has_successor = JudgeDepartures(index, now, unwanted);
  newly_sealed_.clear();
  has_started_ = true;
  const bool has_departures = std::exchange(has_departures_, false);
  const bool is_due = now >= next_check_ && (!losses_.empty() || summary_.count > 0);
  if (!has_departures && !awaits_master_ && !is_due) return unwanted;
  next_check_ = now + 500ms;
  CheckWriters(index);

  if (has_departures) {
    last_departure_ = now;
    emptied_ = !has_successor && !HasOlderShards(index);
  }
  // A server that clears up as it stops leaves a plain reset too. What is being kept of it stays.
  const bool may_be_wiped = emptied_ && !AnyInUse() && (has_departures || awaits_master_ || kept.empty());
  awaits_master_ = may_be_wiped && !RunningMasters().empty();
  if (may_be_wiped && !awaits_master_) {
    losses_.clear();
    unwanted.assign(kept.begin(), kept.end());
  }
  if (awaits_master_ && index.shards().size() > kept.size()) awaits_master_ = emptied_ = false;
  Summarise(index, now);
  return unwanted;
}

void DeletionLog::CheckWriters(const Index& index) {
  for (auto& [file, loss] : losses_) {
    if (!loss.in_use) continue;
    const TrackedShard* shard = index.Find(file);
    if (loss.process) {
      loss.in_use = processes_.Runs(*loss.process);
    } else if (loss.kept) {
      loss.in_use = shard != nullptr && shard->held && roster::ProbeLease(shard->held) != roster::Lease::kFree;
    }
  }
}

bool DeletionLog::AnyInUse() const { return std::ranges::any_of(losses_ | std::views::values, &Loss::in_use); }

void DeletionLog::Summarise(const Index& index, Clock::time_point now) {
  std::erase_if(losses_, [&](const auto& entry) {
    const Loss& loss = entry.second;
    if (loss.kept) return !loss.in_use && now > loss.since + kWipeUnderWay;
    return now > loss.since + kLossRemembered && !(loss.in_use && loss.process);
  });
  summary_ = {.all_kept = true};
  if (now < last_departure_ + kWipeUnderWay && !AnyInUse() && index.shard_tally()[Liveness::kAlive] == 0) return;
  for (const Loss& loss : losses_ | std::views::values) Count(loss, summary_);
}

void DeletionLog::Count(const Loss& loss, Deletions& deletions) {
  if (loss.kept && !loss.in_use) return;  // Nothing is amiss.
  if (deletions.in_use == 0) deletions.example = loss.file_name;
  ++deletions.count;
  deletions.in_use += loss.in_use ? 1 : 0;
  deletions.all_kept = deletions.all_kept && loss.kept;
}

}  // namespace multiproc::store
