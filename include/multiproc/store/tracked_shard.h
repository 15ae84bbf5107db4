#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/unique_fd.h"
#include "multiproc/roster/writer.h"
#include "multiproc/snapshot/shard.h"
#include "multiproc/store/mapping.h"

namespace multiproc::store {

/// A shard, with what the store needs to keep it current.
struct TrackedShard : snapshot::Shard {
  // The index writes these.
  roster::WriterState writer;
  std::size_t readable = 0;  ///< Entries from here on were lost to damage, and keep their last good values.
  std::size_t metric_count = 0;
  std::vector<int> ranks;         ///< Those that its series have in the rank label.
  bool has_reduced_keys = false;  ///< It has, or has had, a metric with a `Reduction`.
  bool seen_to_change = false;
  bool in_cached_sum = false;

  Mapping mapping;  ///< The loader's.
  UniqueFd held;    ///< Under `keep_deleted`, while it may be written: the way to it once it has no name.
};

using TrackedShards = boost::unordered_flat_set<TrackedShard*>;

}  // namespace multiproc::store
