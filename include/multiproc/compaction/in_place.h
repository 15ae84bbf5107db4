#pragma once

#include <string>

#include "multiproc/compaction/plan.h"
#include "multiproc/shard/file_bytes.h"

/// Changes to closed shards that need no new file, for a file system that is full. None changes a total until its last
/// write, which is atomic.
namespace multiproc::compaction {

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
