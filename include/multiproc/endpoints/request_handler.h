#pragma once

#include <map>
#include <vector>

#include "multiproc/endpoints/router.h"
#include "multiproc/service/views.h"
#include "multiproc/telemetry/telemetry.h"

namespace multiproc::endpoints {

/// Answers the requests for one scope: a single rank, or the whole service. For one thread at a time.
class RequestHandler {
 public:
  /// Each request, with everyone who has made it.
  using Batch = std::map<DataRequest, std::vector<http::Respond>>;

  RequestHandler(service::Service& service, telemetry::Telemetry& telemetry, store::Scope scope, bool exporter_metrics)
      : service_(service), telemetry_(telemetry), scope_(scope), exporter_metrics_(exporter_metrics) {}

  /// Answers them all from one reading, which starts after they were made and so is fresh for each. Returns it.
  service::Reading Answer(const Batch& batch);

  /// Reads just enough for a diagnosis. Like the next, it is only for the handler of the whole service.
  service::Reading ReadForDiagnosis();
  /// Also brings the findings up to date in the log and in the exporter's metrics.
  findings::Diagnosis Diagnose(const service::Reading& reading);

 private:
  using Encoders = std::map<exposition::Format, exposition::Encoder>;

  http::Response Produce(const DataRequest& request, const service::Reading& reading);
  http::Response Scrape(const DataRequest& request, const service::Reading& reading);
  http::Response Expose(Tables tables, const DataRequest& request);
  http::Response Discover(const DataRequest& request, const service::Reading& reading);
  http::Response Explain(const DataRequest& request);

  service::Service& service_;
  telemetry::Telemetry& telemetry_;
  store::Scope scope_;
  bool exporter_metrics_;
  service::Views views_;
  findings::FindingLog log_;
  Clock::duration reading_time_{};
  std::map<std::pair<DataRequest::Kind, merge::Selector>, Encoders> encoders_;
};

}  // namespace multiproc::endpoints
