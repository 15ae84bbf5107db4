#pragma once

#include <functional>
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

struct TraceRequest {
  std::function<bool(const Row& row, std::uint32_t offset)> wants;
  std::size_t limit = SIZE_MAX;
};

}  // namespace multiproc::merge
