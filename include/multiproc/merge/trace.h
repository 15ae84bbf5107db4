#pragma once

#include <span>
#include <vector>

#include "multiproc/base/largest.h"
#include "multiproc/merge/role.h"
#include "multiproc/snapshot/shard.h"

/// What a merge within a rank did, as it tells it. A trace points into the snapshot that was merged.
namespace multiproc::merge {

struct TracedInput {
  const snapshot::Shard* shard = nullptr;
  double value = 0;
  double timestamp = 0;
  Role role = Role::kCounted;
};

/// Those that were counted turn out not to be.
inline void Demote(std::span<TracedInput> inputs, Role role) {
  for (TracedInput& input : inputs) {
    if (input.role == Role::kCounted) input.role = role;
  }
}

struct TracedSeries {
  Row row;
  std::uint32_t offset = 0;  ///< Among the row's cells.
  double value = kAbsent;
  std::vector<TracedInput> inputs;
};

struct Trace {
  std::vector<TracedSeries> series;
  std::size_t omitted = 0;  ///< Wanted, but past the limit.
};

}  // namespace multiproc::merge
