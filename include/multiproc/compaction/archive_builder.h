#pragma once

#include <string>
#include <vector>

#include "multiproc/base/exact_sum.h"
#include "multiproc/compaction/plan.h"
#include "multiproc/merge/fold.h"
#include "multiproc/shard/file_bytes.h"
#include "multiproc/store/catalog.h"

namespace multiproc::compaction {

/// Visits each entry, reading through `bytes`. False unless the shard is whole, and as it was planned for.
bool WalkWhole(shard::FileBytes& bytes, const UniqueFd& file, const FoldedShard& source, shard::Width width,
               const std::function<void(const shard::Entry&)>& visit);

/// Folds shards of one kind into the bytes of one.
class ArchiveBuilder {
 public:
  ArchiveBuilder(shard::Name kind, shard::Width width, std::size_t memory) : kind_(std::move(kind)), width_(width) {
    catalog_.SetAllowance(std::min(memory, SIZE_MAX / 4));
  }

  /// Adds all of the shard, or nothing if it no longer has exactly the entries that were planned for.
  bool Add(const UniqueFd& file, const FoldedShard& source);
  /// Whether an `Add` has failed for lack of memory.
  bool is_full() { return !catalog_.left_out().empty(); }
  /// A shard, with the seal of `batch` after its last entry.
  std::string Build(const std::string& batch) const;

 private:
  struct Total {
    const store::Key* key;  ///< As the latest shard has it.
    std::size_t shard;
    ExactSum sum;
    merge::Folding folding;
  };
  struct ArchivedValue {
    const store::Key* key;
    double value;
    double timestamp;
  };

  shard::Name kind_;
  shard::Width width_;
  store::Catalog catalog_;
  shard::FileBytes bytes_;
  std::vector<ArchivedValue> values_;
  std::vector<Total> totals_;  ///< By slot.
  std::size_t shards_ = 0;
};

}  // namespace multiproc::compaction
