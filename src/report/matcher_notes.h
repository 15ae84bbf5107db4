#pragma once

#include <string_view>

#include "multiproc/merge/view_family.h"
#include "multiproc/report/json.h"
#include "multiproc/report/query.h"

namespace multiproc::report {

/// One family, as the views that an explanation shows have it.
struct FamilyInViews {
  const merge::ViewFamily* ranks;     ///< Null if that view lacks it.
  const merge::ViewFamily* combined;  ///< Likewise.
  std::string_view rank_label;
  bool has_matches;  ///< The query selects some series of it, served or not.
};

/// Sets `labels`, which are those of the ranks view, and `notes` on each matcher that does not do what it seems to.
void DescribeMatchers(const Query& query, const FamilyInViews& family, json::object& out);

}  // namespace multiproc::report
