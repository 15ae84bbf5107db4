#pragma once

#include "multiproc/merge/lineup.h"
#include "multiproc/report/json.h"
#include "selection.h"

namespace multiproc::report {

/// How each selected series of one rank comes from its shards. The rank must have been evaluated.
json::object TraceRank(const merge::Member& member, const Selection& selection, const Labels& added);

}  // namespace multiproc::report
