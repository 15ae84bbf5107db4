#include "multiproc/compaction/transaction.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"

namespace multiproc::compaction {
namespace {

constexpr const char* kTakenUp = "in use or changed since the plan";

std::string OriginalId(const FoldedShard& source) {
  const auto earlier = shard::ParseRetiredId(source.name.id);
  return earlier ? earlier->original_id : source.name.id;
}

/// A shard that was empty when the plan was made may have had a writer since.
bool IsUnchanged(const UniqueFd& file, const FoldedShard& source) {
  shard::FileBytes bytes;
  bytes.Reset(file);
  return shard::ReadUsed(bytes) == source.used && !bytes.error();
}

}  // namespace

bool Transaction::MakeRoom(std::uint64_t bytes, std::size_t least_shards) {
  if (!std::exchange(is_trimmed_, true) && TrimSources()) return true;
  return batch_.old_archive ? AppendSources(bytes, least_shards) : PromoteSource();
}

bool Transaction::TrimSources() {
  bool trimmed = false;
  for (const FoldedShard& source : retired_) {
    const UniqueFd file = workspace_.OpenToChange(RetiredName(source, id_), source.file.id);
    if (file && TrimTail(file, source)) trimmed = true;
  }
  return trimmed;
}

/// The one with the most room in its last block becomes the archive.
bool Transaction::PromoteSource() {
  constexpr std::uint32_t kBlock = 4096;
  const auto host =
      std::ranges::min_element(retired_, {}, [](const FoldedShard& source) { return (source.used - 1) % kBlock; });
  const std::string name = RetiredName(*host, id_);
  const UniqueFd file = workspace_.OpenToChange(name, host->file.id);
  if (!file || !SealInPlace(file, *host, NewBatchId()) || !workspace_.Rename(name, batch_.archive_name)) return false;
  NoteArchive(0);
  ++summary_.folded;
  archive_allocated_ = host->file.allocated;
  batch_.old_archive = *host;
  batch_.old_archive->file_name = batch_.archive_name;
  retired_.erase(host);
  return true;
}

/// Each shard is a batch of its own, and is removed before the next seal uncovers it.
bool Transaction::AppendSources(std::uint64_t bytes, std::size_t least_shards) {
  FoldedShard& archive = batch_.old_archive.value();
  // A gauge that a shard has twice has only its last value.
  if (archive.name.type == Type::kGauge) return false;
  Appender appender(workspace_.OpenToChange(archive.file_name, archive.file.id), archive, batch_.width);
  std::size_t appended = 0;
  for (auto source = retired_.begin(); source != retired_.end();) {
    if (appended >= least_shards && workspace_.HasRoom(bytes)) break;
    if (!appender.Reserve(workspace_.OpenUnused(RetiredName(*source, id_), source->file.id), *source)) {
      ++source;
      continue;
    }
    const std::string batch = NewBatchId();
    const std::string name = RetiredName(*source, batch);
    if (!workspace_.Rename(RetiredName(*source, id_), name)) return false;
    const std::uint64_t allocated = source->file.allocated;
    source = retired_.erase(source);
    // After a failure the shard is right under that name, sealed or not, and the next run takes it up.
    if (!workspace_.Sync() || !appender.Commit(batch)) return false;
    NoteArchive(archive_allocated_);
    if (!workspace_.Remove(name) || !workspace_.Sync()) return false;
    ++summary_.folded;
    summary_.bytes_freed += static_cast<std::int64_t>(allocated);
    ++appended;
  }
  return appended > 0;
}

bool IsFull(const Error& error) { return error.error_number == ENOSPC || error.error_number == EDQUOT; }

std::string NewBatchId() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

std::string RetiredName(const FoldedShard& source, const std::string& batch) {
  return shard::FormatName({source.name.type, source.name.mode, shard::RetiredId({batch, OriginalId(source)})});
}

Transaction::Transaction(const Workspace& workspace, Batch batch, Summary& summary, std::function<void()> step)
    : workspace_(workspace),
      batch_(std::move(batch)),
      summary_(summary),
      step_(std::move(step)),
      id_(NewBatchId()),
      archive_allocated_(batch_.old_archive ? batch_.old_archive->file.allocated : 0) {}

Result<bool> Transaction::Anchor() {
  if (batch_.archive_name.empty() || batch_.old_archive) return false;
  std::string empty(shard::kHeaderBytes, '\0');
  const std::uint32_t used = shard::kHeaderBytes;
  std::memcpy(empty.data(), &used, sizeof used);
  const auto written = workspace_.Commit(batch_, empty + shard::Seal(NewBatchId()));
  const auto file = written ? workspace_.Find(batch_.archive_name) : written.error();
  if (!file) return IsFull(file.error()) || file.error().error_number == ENOENT ? Result<bool>(false) : file.error();
  batch_.old_archive = {batch_.archive_name, batch_.sources.front().name, *file, used};
  return is_anchor_empty_ = true;
}

Status Transaction::Retire() {
  // If the archive went before any rename, what is left was not meant to go with it.
  if (IsWiped()) return {};
  for (const FoldedShard& source : batch_.sources) {
    step_();
    if (!workspace_.OpenUnused(source.file_name, source.file.id)) {
      ++summary_.left_alone[kTakenUp];
      continue;
    }
    const Status renamed = workspace_.Rename(source.file_name, RetiredName(source, id_));
    if (renamed) {
      retired_.push_back(source);
    } else if (const int code = renamed.error().error_number;
               code == ENOENT || code == EEXIST || code == ENAMETOOLONG) {
      ++summary_.left_alone[code == ENAMETOOLONG ? "the name is too long" : kTakenUp];
    } else {
      return renamed;
    }
  }
  return {};
}

/// Renames a source out of the batch, or the seal would hide it. If a new writer has its old name, it gets a batch id
/// of its own.
Status Transaction::GiveBack(const FoldedShard& source) {
  const std::string name = RetiredName(source, id_);
  Status renamed = workspace_.Rename(name, source.file_name);
  if (!renamed && renamed.error().error_number == EEXIST)
    renamed = workspace_.Rename(name, RetiredName(source, NewBatchId()));
  return !renamed && renamed.error().error_number == ENOENT ? Status() : renamed;
}

void Transaction::Abandon() {
  if (IsWiped()) std::ignore = FinishWipe();
  if (std::exchange(is_anchor_empty_, false)) std::ignore = workspace_.Remove(batch_.archive_name);
  // One that keeps its retired name is still counted, and the next run takes it up.
  for (const FoldedShard& source : std::exchange(retired_, {})) std::ignore = GiveBack(source);
}

Status Transaction::Complete(const Limits& limits, const host::MappingScan* mappings) {
  if (batch_.archive_name.empty()) {
    const Status checked = Recheck(mappings, IsUnchanged);
    return checked ? RemoveSources(false) : checked;
  }
  const Status folded = Fold(limits, mappings);
  if (IsWiped()) return FinishWipe();
  return folded ? RemoveSources(true) : folded;
}

Status Transaction::Recheck(const host::MappingScan* mappings,
                            const std::function<Result<bool>(const UniqueFd&, const FoldedShard&)>& take) {
  std::vector<FoldedShard> taken;
  for (const FoldedShard& source : retired_) {
    step_();
    const std::string name = RetiredName(source, id_);
    const bool mapped = mappings != nullptr && mappings->MayBeMapped(source.file, name, ParseIndex(OriginalId(source)));
    const UniqueFd file = mapped ? UniqueFd() : workspace_.OpenUnused(name, source.file.id);
    const Result<bool> is_taken = file ? take(file, source) : false;
    if (!is_taken) return is_taken.error();
    if (*is_taken) {
      taken.push_back(source);
      continue;
    }
    if (Status given = GiveBack(source); !given) return given;
    ++summary_.left_alone[mapped ? "on overlayfs, and a process may have it mapped" : kTakenUp];
  }
  retired_ = std::move(taken);
  return {};
}

Status Transaction::Fold(const Limits& limits, const host::MappingScan* mappings) {
  // Doubling keeps the rounds few where the file system shows room that a quota denies.
  for (std::size_t least_shards = 1;;) {
    const std::size_t deleted = workspace_.CountDeleted();
    const Result<std::string> bytes = Gather(limits, mappings);
    if (!bytes) return bytes.error();
    if (retired_.empty()) return {};
    Status written = WriteArchive(*bytes, deleted);
    if (!written && written.error().cause == Cause::kKeepsChanging) continue;
    if (written || !IsFull(written.error())) return written;
    if (!MakeRoom(bytes->size(), std::exchange(least_shards, 2 * least_shards))) {
      return written.error().Reworded(
          fmt::format("{}; free {} and one inode there", written.error().message, HumanBytes(bytes->size())));
    }
  }
}

/// The bytes of the new archive.
Result<std::string> Transaction::Gather(const Limits& limits, const host::MappingScan* mappings) {
  const std::string path = workspace_.path() + '/' + batch_.archive_name;
  ArchiveBuilder builder(batch_.sources.front().name, batch_.width, limits.memory);
  const auto add = [&](const UniqueFd& file, const FoldedShard& source) -> Result<bool> {
    const bool added = builder.Add(file, source);
    if (builder.is_full()) return Error{path + " cannot be made within limits.memory"};
    return added;
  };
  if (const auto& old = batch_.old_archive) {
    const UniqueFd file = workspace_.OpenUnused(old->file_name, old->file.id);
    const Result<bool> added = file ? add(file, *old) : false;
    if (!added || !*added) return added ? Error{"something else is using " + path} : added.error();
  }
  if (const Status checked = Recheck(mappings, add); !checked) return checked.error();
  std::string bytes = builder.Build(id_);
  if (bytes.size() > limits.bytes_per_shard) return Error{path + " would exceed limits.bytes_per_shard"};
  return bytes;
}

Status Transaction::WriteArchive(const std::string& bytes, std::size_t deleted) {
  const auto allocated = workspace_.Commit(batch_, bytes, deleted);
  if (!allocated) return allocated.error();
  NoteArchive(*allocated);
  return {};
}

void Transaction::NoteArchive(std::uint64_t allocated) {
  if (!std::exchange(has_written_, true)) {
    ++summary_.archives_written;
    summary_.archives_created += batch_.old_archive && !is_anchor_empty_ ? 0 : 1;
  }
  is_anchor_empty_ = false;
  summary_.bytes_freed -= static_cast<std::int64_t>(allocated - std::exchange(archive_allocated_, allocated));
}

bool Transaction::IsWiped() const { return batch_.old_archive && workspace_.WasDeleted(batch_.archive_name); }

/// The wipe may have listed the sources by their old names, or have come just before the commit.
Status Transaction::FinishWipe() {
  for (const FoldedShard& source : std::exchange(retired_, {})) {
    const std::string name = RetiredName(source, id_);
    if (!workspace_.OpenUnused(name, source.file.id)) {
      std::ignore = GiveBack(source);
    } else if (Status removed = workspace_.Remove(name); !removed) {
      return removed;
    }
  }
  return has_written_ ? workspace_.Remove(batch_.archive_name) : Status();
}

Status Transaction::RemoveSources(bool folded) {
  const std::vector<FoldedShard> sources = std::exchange(retired_, {});
  (folded ? summary_.folded : summary_.removed) += sources.size();
  // The archive must reach the disk before its sources leave it.
  if (Status synced = folded ? workspace_.Sync() : Status(); !synced) return synced;
  for (const FoldedShard& source : sources) {
    step_();
    if (Status removed = workspace_.Remove(RetiredName(source, id_)); !removed) return removed;
    summary_.bytes_freed += static_cast<std::int64_t>(source.file.allocated);
  }
  return {};
}

}  // namespace multiproc::compaction
