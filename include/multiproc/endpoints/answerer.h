#pragma once

#include <map>
#include <span>
#include <vector>

#include "multiproc/endpoints/router.h"
#include "multiproc/service/service.h"
#include "multiproc/telemetry/telemetry.h"

namespace multiproc::endpoints {

/// Answers questions from the service, on the thread that owns it.
class Answerer {
 public:
  Answerer(service::Service& service, telemetry::Telemetry& telemetry, bool exporter_metrics)
      : service_(service), telemetry_(telemetry), exporter_metrics_(exporter_metrics) {}

  /// Refreshes as much as the questions need. They must all have been asked by now, or an answer could
  /// miss a write that came before its request.
  void Prepare(std::span<const Question* const> questions);
  http::Response Answer(const Question& question);

  /// Refreshes just enough to bring findings up to date, in the log and in the exporter's metrics.
  findings::Survey Inspect();

 private:
  using Encoders = std::map<exposition::Format, exposition::Encoder>;

  findings::Survey Survey();
  http::Response Produce(const Question& question);
  http::Response Scrape(const Question& question);
  http::Response Expose(exposition::Tables tables, const Question& question);
  http::Response Discover(const Question& question);
  http::Response Explain(const Question& question);

  service::Service& service_;
  telemetry::Telemetry& telemetry_;
  bool exporter_metrics_;
  findings::FindingLog log_;
  Clock::duration refresh_time_{};
  std::map<std::pair<Question::Kind, merge::Selector>, Encoders> encoders_;
};

}  // namespace multiproc::endpoints
