#pragma once

#include "multiproc/report/json.h"
#include "multiproc/report/terminal.h"

namespace multiproc::report {

/// What `doctor` prints of a `StatusReport`.
void RenderStatus(const json::value& status, Terminal& out);
/// What `explain` prints of an `Explanation`.
void RenderExplanation(const json::value& explanation, Terminal& out);
/// What `compare` prints of a `ComparisonReport`.
void RenderComparison(const json::value& comparison, Terminal& out);
/// What `discover` prints of its list.
void RenderDiscovery(const json::value& discovery, Terminal& out);

}  // namespace multiproc::report
