#pragma once

#include "multiproc/compare/comparison.h"
#include "multiproc/report/json.h"

namespace multiproc::report {

/// How many series agree, and each that does not, by cause.
json::value ComparisonReport(const compare::Comparison& comparison);

}  // namespace multiproc::report
