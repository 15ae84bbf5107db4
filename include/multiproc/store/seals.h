#pragma once

#include <string>
#include <utility>
#include <vector>

#include "multiproc/store/shard_lifecycle.h"
#include "multiproc/store/tracked_shard.h"

namespace multiproc::store {

/// Which of a directory's retired shards its archives already count. See `shard/archive.h`.
class Seals {
 public:
  void Add(TrackedShard& shard);
  void Remove(TrackedShard& shard);
  /// The shard has been read, which may have changed its seal or given it entries.
  void NoteRead(TrackedShard& shard);

  /// `kSealed` or `kUnsealed`, for each shard whose state the seals contradict.
  std::vector<std::pair<TrackedShard*, ShardEvent>> TakeEvents();

  /// Whether a retired shard of that batch is here.
  bool Covers(const std::string& batch) const;
  const TrackedShards& archives() const { return archives_; }

 private:
  TrackedShards archives_;
  boost::unordered_flat_map<TrackedShard*, std::string> retired_;  ///< Each with its batch.
  bool changed_ = false;
};

}  // namespace multiproc::store
