#pragma once

#include <vector>

#include "multiproc/store/index.h"

namespace multiproc::store {

/// Whether something is left out, or over a limit.
bool NeedsRebalancing(Index& index);

/// Admits the smallest metrics that fit within the limits, and cuts the others down to their stubs. So the order in
/// which shards were read does not decide which are served. Returns the shards to read again, for what there is
/// room for now.
std::vector<TrackedShard*> Rebalance(Index& index);

}  // namespace multiproc::store
