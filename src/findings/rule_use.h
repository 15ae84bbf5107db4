#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "multiproc/findings/finding.h"
#include "multiproc/merge/merged_rank.h"

namespace multiproc::findings {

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
