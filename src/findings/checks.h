#pragma once

#include "multiproc/findings/diagnosis.h"

/// Each of these adds what it finds to `out`.
namespace multiproc::findings {

/// Why a refresh failed.
void CheckFailure(const store::Refreshed& refreshed, Findings& out);
/// The choice of root, the directories that are not read, their watches, and the number of shards.
void CheckTree(const Observation& observation, Findings& out);
void CheckDiskSpace(const store::Refreshed& refreshed, Findings& out);
/// Folders of shards below the root that are no rank's. It lists the root.
void CheckFolders(const store::Overview& overview, Findings& out);
/// Whether it is there, and its health.
void CheckRank(const RankStatus& status, const store::Overview& overview, bool from_label, Findings& out);
/// The root of a directory that is split by its rank label.
void CheckRankLabel(const merge::MergedRank& root, const RankLabel& label, Findings& out);
void CheckEngines(const merge::MergedRank& rank, const locate::Layout& layout, Findings& out);
/// Conflicts and limits among a view's families.
void CheckFamilies(const merge::View& view, const Limits& limits, Findings& out);

/// The gauges whose values suggest another mode than the one that they were written with. `plan` merges `snapshot`.
Findings FindSuspectGauges(const snapshot::Snapshot& snapshot, const merge::RankPlan& plan);

Holdings CheckHolders(const snapshot::Snapshot& snapshot, const locate::DirectoryInfo& directory,
                      const host::HostScan& scan);
/// Whether separate servers set the same gauge of a rank, in a directory whose ranks come from a label.
Findings FindRivalServers(const snapshot::Snapshot& snapshot, const std::string& directory);
/// `seen` are those that the store saw go, and `held` those that `CheckHolders` found.
void CheckDeletions(const snapshot::Deletions& seen, const snapshot::Deletions& held, const std::string& directory,
                    Findings& out);

/// For a failure to read something. `otherwise` is the code unless its cause has one of its own.
Finding AccessFinding(std::string subject, std::string seen, const Error& error, Code otherwise);

/// Whether `amount` is at 80% of `limit`.
inline bool IsNear(std::size_t amount, std::size_t limit) { return amount >= limit - (limit / 5); }

}  // namespace multiproc::findings
