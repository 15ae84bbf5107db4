#pragma once

#include <string>
#include <vector>

#include "multiproc/base/exact_sum.h"
#include "multiproc/compaction/plan.h"
#include "multiproc/merge/fold.h"
#include "multiproc/shard/archive.h"
#include "multiproc/shard/reader.h"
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

// Changes to closed shards that need no new file, for a file system that is full. None changes a total until its last
// write, which is atomic.

/// Gives back the room past the used bytes. Returns whether there was any.
bool TrimTail(const UniqueFd& file, const FoldedShard& shard);

/// Makes a shard fit to be renamed to an archive.
Status SealInPlace(const UniqueFd& file, const FoldedShard& shard, const std::string& batch);

/// Adds shards of totals to an archive, after its last entry. Every reader adds up the entries that have one key.
class Appender {
 public:
  /// It keeps `archive.used` current.
  Appender(UniqueFd file, FoldedShard& archive, shard::Width width);

  /// Takes the room for the shard's entries, other than zeros of keys that the archive has. False if there is none.
  bool Reserve(const UniqueFd& file, const FoldedShard& shard);
  /// Adds the entries last reserved for, under the seal of `batch`.
  Status Commit(const std::string& batch);

 private:
  UniqueFd file_;
  FoldedShard& archive_;
  shard::Width width_;
  shard::FileBytes bytes_;
  std::set<std::string, std::less<>> keys_;
  std::vector<std::string> new_keys_;
  std::string entries_;
};

}  // namespace multiproc::compaction
