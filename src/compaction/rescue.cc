// The part of `Transaction` that makes room for the draft on a full file system.
#include <algorithm>

#include "multiproc/compaction/in_place.h"
#include "multiproc/compaction/transaction.h"

namespace multiproc::compaction {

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

}  // namespace multiproc::compaction
