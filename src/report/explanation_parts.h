#pragma once

#include <functional>
#include <string_view>

#include "multiproc/merge/view.h"
#include "multiproc/report/query.h"
#include "multiproc/report/reports.h"

namespace multiproc::report {

/// How one family of a rank comes from its shards. `trace` points into the snapshot, which must still be at hand.
json::object DescribeTrace(merge::Trace trace, const merge::MergedRank& rank, const merge::RankFamily& family,
                           const snapshot::Snapshot& snapshot);

/// The settings that the rules give to the selected label sets of a metric, or to any if none is selected.
json::array DescribeRules(const merge::Policy& policy, const snapshot::Metric& metric,
                          const std::function<bool(const Labels&)>& is_selected);

/// One family, as the views that an explanation shows have it.
struct FamilyInViews {
  const merge::ViewFamily* ranks;     ///< Null if that view lacks it.
  const merge::ViewFamily* combined;  ///< Likewise.
  std::string_view rank_label;
  bool has_matches = false;  ///< The query selects some series of it, served or not.
};

/// Sets `labels`, which are those of the ranks view, and `notes` on each matcher that does not do what it seems to.
void DescribeMatchers(const Query& query, const FamilyInViews& family, json::object& out);

}  // namespace multiproc::report
