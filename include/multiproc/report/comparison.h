#pragma once

#include "multiproc/report/compare.h"
#include "multiproc/report/json.h"

namespace multiproc::report {

/// How many series agree, and each that does not, by cause.
json::value ComparisonReport(const Comparison& comparison);

}  // namespace multiproc::report
