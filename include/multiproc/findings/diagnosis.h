#pragma once

#include "multiproc/findings/finding.h"
#include "multiproc/service/views.h"

namespace multiproc::findings {

/// What feeds the log, the status page and `doctor`.
struct Diagnosis {
  service::Reading reading;
  Findings findings;       ///< By code, then subject.
  std::size_t series = 0;  ///< In the ranks view.
};

/// Takes a reading of all that the service has, and checks it afresh. That is too slow for a scrape. `inspect` is shown
/// each rank too.
Diagnosis Diagnose(service::Service& service, service::Views& views, const store::Demand& demand = {},
                   const service::Service::Inspector& inspect = {});

}  // namespace multiproc::findings
