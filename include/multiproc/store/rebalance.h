#pragma once

#include <vector>

#include "multiproc/store/index.h"

namespace multiproc::store {

/// Admits the smallest metrics that fit within the limits, and cuts the others down to their stubs. So the order in
/// which shards were read does not decide which are served. Returns the shards to read again, for metrics that are
/// admitted anew.
std::vector<TrackedShard*> Rebalance(Index& index);

}  // namespace multiproc::store
