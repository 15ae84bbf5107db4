#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "multiproc/endpoints/router.h"
#include "multiproc/endpoints/telemetry.h"
#include "multiproc/service/views.h"
#include "multiproc/timeline/history.h"

namespace multiproc::endpoints {

/// With gzip, if the request takes that.
http::Response JsonReply(const boost::json::value& value, const DataRequest& request);

/// The last view that was served, if it was small. It is served again only for a new reading in which nothing that it
/// rests on has changed, as with a rank that is idle or is scraped more often than it is written.
class LastReply {
 public:
  /// Null unless it answers the request.
  const http::Response* Find(const DataRequest& request, const service::Reading& reading) const;
  void Keep(const DataRequest& request, const service::Reading& reading, const http::Response& response);

 private:
  DataRequest request_;
  std::optional<http::Response> response_;
  std::shared_ptr<const config::Config> config_;
  std::shared_ptr<const host::UsageByRank> usage_;
  std::vector<merge::MergedRank> ranks_;
  service::Rosters rosters_;
  health::HealthByRank health_;
};

/// The plans and text that one handler keeps from request to request.
class ViewCache final : public service::Cache {
 public:
  struct Content {
    service::Views views;
    /// By what was asked for, and the name of a named view.
    std::map<std::tuple<DataRequest::Resource, merge::Selector, std::string>,
             std::map<exposition::Format, exposition::Encoder>>
        encoders;
    LastReply last_reply;
  };

  /// Lends the content to `work`. It is not kept if that throws.
  void Use(const std::function<void(Content&)>& work) {
    std::unique_lock lock(mutex_);
    std::unique_ptr<Content> content = content_ ? std::move(content_) : std::make_unique<Content>();
    dropped_ = false;
    lock.unlock();
    work(*content);
    lock.lock();
    if (!dropped_) content_ = std::move(content);
    lock.unlock();
  }

  void Drop() override {
    std::unique_lock lock(mutex_);
    const std::unique_ptr<Content> content = std::move(content_);
    dropped_ = true;
    lock.unlock();
  }

 private:
  std::mutex mutex_;  ///< Not held while the content is used or freed.
  std::unique_ptr<Content> content_;
  bool dropped_ = false;
};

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
  timeline::History& history() { return history_; }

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
  std::vector<Table> OwnTables(const service::Reading& reading);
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
  timeline::History history_;
  std::shared_ptr<ViewCache> cache_ = std::make_shared<ViewCache>();
};

}  // namespace multiproc::endpoints
