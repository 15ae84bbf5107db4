#pragma once

#include "multiproc/base/clock.h"
#include "multiproc/base/limits.h"
#include "multiproc/findings/finding.h"
#include "multiproc/findings/rule_use.h"
#include "multiproc/host/host_scan.h"
#include "multiproc/locate/directory.h"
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
  Findings suspect_gauges;      ///< Other directories may have the same.
  std::shared_ptr<const RuleUses> rule_uses;
};

/// What a scan of the processes shows of a directory.
struct Holdings {
  Findings shared;
  snapshot::Deletions deleted;
};

/// Reports on successive snapshots of one directory, under one configuration. For one thread at a time.
class Examiner {
 public:
  /// `rank` is the merge of `snapshot`. `scan` may be null. `in_haste`, it keeps its last judgement of modes and rules.
  DirectoryReport Examine(const snapshot::Snapshot& snapshot, const merge::MergedRank& rank,
                          const locate::DirectoryInfo& directory, const std::shared_ptr<const host::HostScan>& scan,
                          const Limits& limits, bool in_haste);

 private:
  /// What is judged here costs as much as a plan, so it gets a twentieth of the time at most.
  void JudgeGaugesAndRules(const snapshot::Snapshot& snapshot, const merge::MergedRank& rank);

  Clock::time_point next_judgement_;
  std::uint64_t plan_serial_ = 0;
  std::uint64_t writes_ = 0;
  Findings suspect_gauges_;
  std::shared_ptr<const RuleUses> rule_uses_;

  Findings rival_servers_;
  std::shared_ptr<const host::HostScan> scan_;
  Clock::time_point holdings_until_;
  Holdings holdings_;
};

}  // namespace multiproc::findings
