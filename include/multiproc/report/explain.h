#pragma once

#include "multiproc/report/json.h"
#include "multiproc/report/query.h"
#include "multiproc/service/views.h"

namespace multiproc::report {

/// How the series that `query` selects come about: from shards, through rules, to each view. The
/// `limit` largest series are shown for each rank and view. It takes a reading of its own, and fails if that does, or
/// with `kTooLarge` if the query is too slow.
Result<json::value> Explanation(service::Service& service, service::Views& views, const Query& query,
                                std::size_t limit);

}  // namespace multiproc::report
