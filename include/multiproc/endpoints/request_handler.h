#pragma once

#include <map>
#include <span>
#include <vector>

#include "multiproc/endpoints/router.h"
#include "multiproc/endpoints/telemetry.h"
#include "multiproc/endpoints/view_cache.h"
#include "multiproc/report/history.h"
#include "multiproc/service/views.h"

namespace multiproc::endpoints {

/// Answers the requests for one scope: a single rank, or the whole service. For one thread at a time.
class RequestHandler {
 public:
  /// Each request, with everyone who has made it.
  using Requests = std::map<DataRequest, std::vector<http::Respond>>;

  using Diagnosed = std::function<void(const findings::Diagnosis&)>;

  RequestHandler(service::Service& service, Telemetry& telemetry, store::Scope scope, bool exporter_metrics);

  /// Answers them all from readings that start after they were made, and so are fresh for each. Returns whether the
  /// scope has a rank.
  bool Answer(const Requests& batch);
  /// Brings the findings up to date in the log and in the exporter's metrics, adds to the history, and shows them to
  /// `then`. It is only for the handler of the whole service.
  Status Diagnose(const Diagnosed& then);

 private:
  /// What requests are answered from.
  struct Turn {
    const service::Reading& reading;
    ViewCache::Content& cache;
    Clock::duration reading_time;
  };

  using Waiting = std::span<const Requests::value_type* const>;

  /// Answers requests that need the same families, from one reading. Returns whether the scope has a rank.
  bool AnswerAlike(Waiting waiting);
  Status WithCache(const std::function<void(ViewCache::Content&)>& work);
  findings::Diagnosis UpdateFindings(service::Views& views, bool in_background);
  void RecordHistory(const service::Reading& reading);
  http::Response Reply(const DataRequest& request, const Turn& turn);
  http::Response Produce(const DataRequest& request, const Turn& turn);
  http::Response Scrape(const DataRequest& request, const Turn& turn);
  static http::Response Discover(const DataRequest& request, const Turn& turn);
  http::Response Investigate(const DataRequest& request, service::Views& views);
  static http::Response Expose(Tables tables, const DataRequest& request, const Turn& turn);

  service::Service& service_;
  Telemetry& telemetry_;
  store::Scope scope_;
  bool exporter_metrics_;

  findings::FindingLog log_;
  report::History history_;
  std::shared_ptr<ViewCache> cache_ = std::make_shared<ViewCache>();
};

}  // namespace multiproc::endpoints
