#include "multiproc/compaction/in_place.h"

#include <fcntl.h>
#include <unistd.h>

#include "multiproc/compaction/archive_builder.h"
#include "multiproc/shard/archive.h"

namespace multiproc::compaction {
namespace {

bool WriteAt(const UniqueFd& file, std::uint32_t offset, std::string_view bytes) {
  return std::cmp_equal(::pwrite(file.get(), bytes.data(), bytes.size(), offset), bytes.size());
}

}  // namespace

bool TrimTail(const UniqueFd& file, const FoldedShard& shard) {
  if (::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, shard.used,
                  static_cast<off_t>(shard.file.size)) != 0)
    return false;
  const auto trimmed = Stat(file);
  return trimmed && trimmed->allocated < shard.file.allocated;
}

Status SealInPlace(const UniqueFd& file, const FoldedShard& shard, const std::string& batch) {
  if (!WriteAt(file, shard.used, shard::Seal(batch)) || ::fdatasync(file.get()) != 0)
    return SystemError("cannot seal " + shard.file_name);
  return {};
}

Appender::Appender(UniqueFd file, FoldedShard& archive, shard::Width width)
    : file_(std::move(file)), archive_(archive), width_(width) {
  if (!WalkWhole(bytes_, file_, archive_, width_, [this](const shard::Entry& entry) { keys_.emplace(entry.key); }))
    file_ = {};
}

bool Appender::Reserve(const UniqueFd& file, const FoldedShard& shard) {
  shard::Builder builder(width_);
  new_keys_.clear();
  const bool whole = file_ && WalkWhole(bytes_, file, shard, width_, [&](const shard::Entry& entry) {
                       const bool is_new = !keys_.contains(entry.key);
                       if (is_new) new_keys_.emplace_back(entry.key);
                       if (is_new || entry.value != 0) builder.Add(entry.key, entry.value, entry.timestamp);
                     });
  entries_ = builder.bytes().substr(shard::kHeaderBytes);
  const std::size_t size = entries_.size() + shard::Seal(std::string(shard::kBatchLength, '0')).size();
  return whole && ::fallocate(file_.get(), 0, archive_.used, static_cast<off_t>(size)) == 0;
}

Status Appender::Commit(const std::string& batch) {
  const auto used = static_cast<std::uint32_t>(archive_.used + entries_.size());
  // What lies past the used bytes counts for nothing, until the header says otherwise.
  if (!WriteAt(file_, archive_.used, entries_ + shard::Seal(batch)) || ::fdatasync(file_.get()) != 0 ||
      !WriteAt(file_, 0, {reinterpret_cast<const char*>(&used), sizeof used}) || ::fdatasync(file_.get()) != 0)
    return SystemError("cannot add to " + archive_.file_name);
  archive_.used = used;
  keys_.insert(new_keys_.begin(), new_keys_.end());
  return {};
}

}  // namespace multiproc::compaction
