#include "multiproc/compaction/archive_builder.h"

#include <algorithm>

#include "multiproc/shard/archive.h"

namespace multiproc::compaction {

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

}  // namespace multiproc::compaction
