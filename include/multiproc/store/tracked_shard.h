#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/unique_fd.h"
#include "multiproc/roster/writer.h"
#include "multiproc/snapshot/snapshot.h"
#include "multiproc/store/mapping.h"

namespace multiproc::store {

/// The shards of a directory, or those of them that have series of one of its label ranks.
struct ShardGroup {
  RankId rank;
  snapshot::Shards shards;
  snapshot::Shards unfixed;
  boost::unordered_flat_map<std::string, Tally> writers;  ///< Each one's shards.
  Tally shard_tally;
  Tally writer_tally;
  std::uint64_t serial = NextSerial();
  std::uint64_t writes = 0;

  /// A shard that changes its state or its liveness leaves, and joins again.
  void Join(const snapshot::Shard& shard) { Count(shard, true); }
  void Leave(const snapshot::Shard& shard) { Count(shard, false); }

 private:
  void Count(const snapshot::Shard& shard, bool add);
};

/// A shard, with what the store needs to keep it current.
struct TrackedShard : snapshot::Shard {
  // The index writes these.
  roster::WriterState writer;
  std::size_t readable = 0;  ///< Entries from here on were lost to damage, and keep their last good values.
  std::size_t metric_count = 0;
  std::vector<ShardGroup*> label_ranks;  ///< Those that it has series of.
  bool has_reduced_keys = false;         ///< It has, or has had, a metric with a `Reduction`.
  bool seen_to_change = false;
  bool in_cached_sum = false;

  Mapping mapping;  ///< The loader's.
  UniqueFd held;    ///< Under `keep_deleted`, while it may be written: the way to it once it has no name.
};

using TrackedShards = boost::unordered_flat_set<TrackedShard*>;

/// Files that were made together lie together: on the disk, in the kernel's caches and then in our memory.
inline void SortByInode(std::vector<TrackedShard*>& shards) {
  std::ranges::sort(shards, {}, [](const TrackedShard* shard) { return shard->file.id.inode; });
}

}  // namespace multiproc::store
