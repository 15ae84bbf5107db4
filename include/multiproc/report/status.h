#pragma once

#include "multiproc/findings/diagnosis.h"
#include "multiproc/report/json.h"
#include "multiproc/service/views.h"

namespace multiproc::report {

/// The root, its ranks, findings, largest families, layout and rules. Only `findings_per_code` findings
/// of each code are listed; the rest are counted.
json::value StatusReport(const findings::Diagnosis& diagnosis, service::Views& views, std::size_t findings_per_code);

/// The route that serves one rank alone.
std::string RankRoute(RankId rank);

}  // namespace multiproc::report
