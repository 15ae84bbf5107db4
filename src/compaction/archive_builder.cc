#include "multiproc/compaction/archive_builder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "multiproc/shard/format.h"

namespace multiproc::compaction {
namespace {

bool WriteAt(const UniqueFd& file, std::uint32_t offset, std::string_view bytes) {
  return std::cmp_equal(::pwrite(file.get(), bytes.data(), bytes.size(), offset), bytes.size());
}

}  // namespace

bool WalkWhole(shard::FileBytes& bytes, const UniqueFd& file, const FoldedShard& source, shard::Width width,
               const std::function<void(const shard::Entry&)>& visit) {
  bytes.Reset(file);
  bytes.ReadAheadTo(source.used);
  return shard::ReadUsed(bytes) == source.used &&
         shard::Walk(bytes, {.end = source.used}, width, source.used, visit).damage.empty() && !bytes.error();
}

bool ArchiveBuilder::Add(const UniqueFd& file, const FoldedShard& source) {
  values_.clear();
  bool parsed = true;
  const bool whole = WalkWhole(bytes_, file, source, width_, [&](const shard::Entry& entry) {
    const store::Key* key = parsed ? catalog_.Acquire(kind_.type, entry.key).key : nullptr;
    parsed = key != nullptr && !key->is_stub();
    if (!parsed) return;
    values_.push_back({key, entry.value, entry.timestamp});
    if (key->references > 1) catalog_.Release(key);  // One reference keeps it for good.
  });
  if (!parsed || !whole) return false;

  ++shards_;
  totals_.resize(catalog_.slot_count(), {nullptr, 0, {}, merge::Folding(kind_.mode.fold)});
  for (const auto& [key, value, timestamp] : values_) {
    Total& total = totals_[key->slot];
    total.key = key;
    total.shard = shards_;
    kind_.type == Type::kGauge ? total.folding.Add(value, timestamp) : total.sum.Add(value);
  }
  return true;
}

std::string ArchiveBuilder::Build(const std::string& batch) const {
  std::vector<Total> totals = totals_;
  std::erase_if(totals, [](const Total& total) { return total.key == nullptr; });
  // A family's help is that of its last entry, which must be the newest shard's.
  std::ranges::stable_sort(totals, {}, &Total::shard);
  shard::Builder builder(width_);
  for (const Total& total : totals) {
    // Rounded up, a total cannot fall even for an exporter that restarts meanwhile.
    builder.Add(total.key->Text(), kind_.type == Type::kGauge ? total.folding.value() : total.sum.Ceiling(),
                total.folding.timestamp());
  }
  return builder.bytes() + shard::Seal(batch);
}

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
