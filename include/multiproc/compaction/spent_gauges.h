#pragma once

#include "multiproc/merge/merged_rank.h"

namespace multiproc::compaction {

/// The dead holders of a gauge whose values can no longer affect it, for as long as its rules stay.
snapshot::Shards FindSpentHolders(const snapshot::Metric& metric, const merge::RankFamily& family,
                                  const merge::RuleSet& rules);

}  // namespace multiproc::compaction
