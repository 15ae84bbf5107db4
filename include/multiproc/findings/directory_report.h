#pragma once

#include "multiproc/base/limits.h"
#include "multiproc/findings/finding.h"
#include "multiproc/merge/merged_rank.h"

namespace multiproc::findings {

/// What only a directory's snapshot can tell, taken while that is at hand.
struct DirectoryReport {
  Tally shards;
  Tally writers;
  std::uint64_t used_bytes = 0;
  Findings findings;            ///< About its shards and their liveness.
  Findings unmet_expectations;  ///< They count only if the directory is a rank.
  bool needs_values = false;    ///< Whether those depend on more than gauges.
};

/// `rank` is the merge of `snapshot`.
DirectoryReport Examine(const snapshot::Snapshot& snapshot, const merge::MergedRank& rank, const Limits& limits);

}  // namespace multiproc::findings
