#pragma once

#include "multiproc/report/json.h"
#include "multiproc/report/query.h"
#include "multiproc/service/service.h"

namespace multiproc::report {

/// How the series that `query` selects come about: from shards, through rules, to each view. At most
/// `limit` series are shown for each rank and view. Needs a successful refresh of all values.
json::value Explanation(service::Service& service, const Query& query, std::size_t limit);

}  // namespace multiproc::report
