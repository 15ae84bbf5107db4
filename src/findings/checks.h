#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "multiproc/findings/diagnosis.h"
#include "multiproc/merge/merged_rank.h"

namespace multiproc::findings {

// Each of these adds what it finds to `out`. `table` is null if the host has not been looked at.

/// Why a refresh failed.
void CheckFailure(const store::Refreshed& refreshed, Findings& out);
/// The choice of root, the directories that are not read, their watches, their disks, and the number of shards.
void CheckTree(const service::Reading& reading, Findings& out);
/// Folders of shards below the root that are no rank's. It lists the root.
void CheckFolders(const store::Overview& overview, Findings& out);
/// Conflicts and limits among a view's families.
void CheckFamilies(const merge::View& view, const Limits& limits, Findings& out);

/// Whether it is there, and its health.
void CheckHealth(RankId rank, const service::Reading& reading, Findings& out);
/// Its engines, and the metrics that it lacks or has wrong.
void CheckMerge(const merge::MergedRank& rank, const service::Reading& reading, Findings& out);

/// The shards of a directory, their liveness, and who holds them. `seen` must have them all.
void CheckShards(const service::RankInHand& seen, Findings& out);
void CheckHolders(const service::RankInHand& seen, const host::ProcessTable* table, Findings& out);
/// `seen` are those that the store saw go, and `held` those that the table shows.
void CheckDeletions(const store::Deletions& seen, const store::Deletions& held, const std::string& directory,
                    Findings& out);
/// The gauges whose values suggest another mode than the one that they were written with.
void CheckGaugeModes(const service::RankInHand& seen, const host::ProcessTable* table, Findings& out);

/// For a failure to read something. `otherwise` is the code unless its cause has one of its own.
Finding AccessFinding(std::string subject, std::string seen, const Error& error, Code otherwise);
/// Whether `amount` is at 80% of `limit`.
inline bool IsNear(std::size_t amount, std::size_t limit) { return amount >= limit - (limit / 5); }

/// What one of the user's rules does to some families.
struct RuleUse {
  /// How much of the rule's match the closest family meets.
  enum class Reach : std::uint8_t { kNothing, kName, kMode, kSeries };

  Reach reach = Reach::kNothing;
  std::string metric;  ///< That family.
  std::string miss;    ///< Why it meets no more.
  /// Each key of the rule, with why it has no effect. That is empty once it has an effect on some family.
  std::map<std::string_view, std::string> keys;

  void Add(const RuleUse& other);
  bool is_in_full_use() const;
};

/// One for each of the user's rules. None if there are no metrics to judge by.
using RuleUses = std::vector<RuleUse>;

/// `plan` is the merge of `snapshot`.
RuleUses FindRuleUses(const snapshot::Snapshot& snapshot, const merge::RankPlan& plan);

/// Adds a `rule_unused` for each rule of which some part does nothing in any of the ranks, whose `uses` are added up.
void CheckRules(const RuleUses& uses, std::span<const merge::MergedRank> ranks, Findings& out);

}  // namespace multiproc::findings
