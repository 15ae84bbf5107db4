#pragma once

#include "multiproc/merge/rank_merger.h"
#include "multiproc/report/json.h"

namespace multiproc::report {

/// How one family of a rank comes from its shards. `trace` points into the snapshot, which must still be at hand.
json::object DescribeTrace(merge::Trace trace, const merge::MergedRank& rank, const merge::RankFamily& family,
                           const snapshot::Snapshot& snapshot);

}  // namespace multiproc::report
