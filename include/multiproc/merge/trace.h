#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <vector>

#include "multiproc/merge/role.h"
#include "multiproc/model/table.h"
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

  void Truncate(std::size_t limit) {
    omitted += series.size() - std::min(series.size(), limit);
    series.resize(std::min(series.size(), limit));
  }
};

struct TraceRequest {
  std::function<bool(const Row& row, std::uint32_t offset)> wants;
  std::size_t limit = SIZE_MAX;
};

}  // namespace multiproc::merge
