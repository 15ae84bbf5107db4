#include "multiproc/daemon/merge_worker.h"

#include <pthread.h>

#include <algorithm>

#include <boost/asio/dispatch.hpp>
#include <boost/asio/post.hpp>
#include <fmt/format.h>

#include "multiproc/base/log.h"
#include "multiproc/base/text.h"

namespace multiproc::daemon {
namespace {

using namespace std::chrono_literals;
using boost::system::error_code;

/// No scrape depends on these to be fresh: each reads the events and the shards for itself.
constexpr auto kDiagnosisInterval = 5s;
constexpr auto kDiagnosisAfterChange = 250ms;
constexpr auto kDiagnosisWithoutRoot = 1s;
constexpr auto kRescanInterval = 60s;

std::string Summarise(const findings::Diagnosis& diagnosis, const Status& refresh) {
  if (!refresh) return Printable(refresh.error().message);
  const auto stalled = std::ranges::count(diagnosis.findings, findings::Code::kRankStalled, &findings::Finding::code);
  return fmt::format(
      "{} of {} up, {}{}, {} series, {}", std::ranges::count_if(diagnosis.ranks, &findings::RankStatus::is_up),
      Counted(diagnosis.ranks.size(), "rank"), stalled > 0 ? fmt::format("{} stalled, ", stalled) : "",
      Counted(diagnosis.shards.total(), "shard"), diagnosis.series, Counted(diagnosis.findings.size(), "finding"));
}

/// Often enough to see a stall in time. Within that, a large service is read less often, to keep the idle cost down.
Clock::duration IntervalWithSignals(Clock::duration stall_after, Clock::duration cost) {
  const auto affordable = std::clamp<Clock::duration>(2000 * cost, kDiagnosisInterval, 3 * kDiagnosisInterval);
  return std::clamp<Clock::duration>(stall_after / 8, 10ms, affordable);
}

}  // namespace

MergeWorker::MergeWorker(config::Config config, bool exporter_metrics, Relay& relay,
                         std::function<void(const std::string&)> on_status)
    : service_(std::move(config), std::bind_front(&MergeWorker::OnReading, this)),
      on_status_(std::move(on_status)),
      service_lane_(std::make_shared<Lane>(
          [this](std::function<void()> work) { boost::asio::post(io_, std::move(work)); },
          endpoints::RequestHandler(service_, telemetry_, store::Scope(), exporter_metrics),
          [](Lane& lane, const endpoints::RequestHandler::Batch& batch) { lane.handler().Answer(batch); })),
      rank_lanes_(service_, telemetry_, relay) {}

MergeWorker::~MergeWorker() {
  io_.stop();
  if (thread_.joinable()) thread_.join();
  events_.release();
}

void MergeWorker::Start() {
  thread_ = std::thread([this] {
    ::pthread_setname_np(::pthread_self(), "merge");
    // Only the first reading waits for a scan of the processes, so that the first scrape knows as much as a command.
    Diagnose();
    service_.store().StopAwaitingScans();
    // A second one soon after logs what the first look for shared shards has found.
    DiagnoseWithin(kDiagnosisAfterChange);
    rank_lanes_.Open();
    if (service_.store().event_fd() >= 0) AwaitEvents();
    io_.run();
  });
}

void MergeWorker::Submit(endpoints::DataRequest request, http::Respond respond) {
  if (request.is_for_one_rank() || request.needs_only_named_metrics()) {
    rank_lanes_.Submit(std::move(request), std::move(respond));
  } else {
    service_lane_->Submit(std::move(request), std::move(respond));
  }
}

void MergeWorker::Reconfigure(config::Config config) {
  boost::asio::post(io_, [this, config = std::move(config)]() mutable {
    service_.Configure(std::move(config));
    Diagnose();
  });
}

void MergeWorker::RecordCompaction(const compaction::Summary& summary) {
  boost::asio::post(io_, [this, summary] {
    telemetry_.RecordCompaction(summary.folded + summary.removed, summary.errors.empty());
    std::string failure = summary.errors.empty() ? "" : summary.errors.front();
    if (summary.errors.size() > 1) failure += ", and " + Counted(summary.errors.size() - 1, "more error");
    service_.NoteCompaction(std::move(failure));
    DiagnoseWithin(kDiagnosisAfterChange);
  });
}

void MergeWorker::Ping(std::function<void()> done) {
  const std::shared_ptr<void> token(nullptr, [done = std::move(done)](void* /*nothing*/) { done(); });
  boost::asio::post(io_, [token] {});
  rank_lanes_.Ping(token);
}

void MergeWorker::Post(std::function<void(telemetry::Telemetry&)> work) {
  boost::asio::post(io_, [this, work = std::move(work)] { work(telemetry_); });
}

void MergeWorker::OnReading(const service::Reading& reading) {
  const store::Refreshed& refreshed = reading.refreshed;
  ready_ = static_cast<bool>(reading.status());
  // This line is what explains a reset of every counter.
  if (refreshed.root_changed && !refreshed.overview->root.empty() && refreshed.overview->options->layout.has_choice())
    log::Info(refreshed.overview->options->layout.discover ? "discovered" : "the glob matches",
              {{"directory", refreshed.overview->root}});
  if (changes_.exchange(refreshed.changes) == refreshed.changes) return;
  boost::asio::dispatch(io_, [this] { DiagnoseWithin(kDiagnosisAfterChange); });
}

void MergeWorker::AwaitEvents() {
  events_.assign(service_.store().event_fd());
  events_.async_wait(boost::asio::posix::stream_descriptor::wait_read, [this](error_code cancelled) {
    if (!cancelled) OnEvents();
  });
}

// An application's own collector opens thousands of shards a second. So after each look we leave the
// events to pile up for a while, with the descriptor out of the loop so that they do not even wake us.
void MergeWorker::OnEvents() {
  events_.release();
  const auto start = Clock::now();
  const std::uint64_t before = changes_;
  const bool changed = service_.Read({.depth = store::Depth::kEvents, .now = start}).refreshed.changes != before;
  event_pause_.expires_after(std::clamp<Clock::duration>(2 * (Clock::now() - start), changed ? 2ms : 20ms, 200ms));
  event_pause_.async_wait([this](error_code cancelled) {
    if (!cancelled) AwaitEvents();
  });
}

void MergeWorker::DiagnoseWithin(Clock::duration delay) {
  if (diagnosis_.expiry() <= Clock::now() + delay) return;
  diagnosis_.expires_after(delay);
  diagnosis_.async_wait([this](error_code cancelled) {
    if (!cancelled) Diagnose();
  });
}

void MergeWorker::Diagnose() {
  if (Clock::now() - rescanned_ > kRescanInterval) {
    rescanned_ = Clock::now();
    service_.store().Rescan();
  }
  std::string status;
  Clock::duration interval = kDiagnosisInterval;
  const auto start = Clock::now();
  const Status diagnosed =
      service_lane_->handler().Diagnose([&](const service::Reading& reading, const findings::Diagnosis& diagnosis) {
        status = Summarise(diagnosis, reading.status());
        // The first reading, and one after many changes, cost far more than the next will.
        const Clock::duration cost = Clock::now() - start;
        const Clock::duration usual_cost = std::min(cost, std::exchange(diagnosis_cost_, cost));
        if (diagnosis.has_signals) interval = IntervalWithSignals(reading.config->health.stall_after, usual_cost);
        const bool awaits_service =
            reading.config->layout.discover && std::ranges::none_of(diagnosis.ranks, &findings::RankStatus::is_up);
        if (!reading.status() || awaits_service) interval = std::min<Clock::duration>(interval, kDiagnosisWithoutRoot);
        if (reading.status()) rank_lanes_.Prune(reading.ranks);
        const config::Config& config = *reading.config;
        if (config.profile_is_picked && std::exchange(picked_profile_, config.profile) != config.profile)
          log::Info("the profile is picked", {{"profile", config.profile}});
      });
  if (!diagnosed) status = diagnosed.error().message;
  if (std::exchange(status_, status) != status) {
    if (!diagnosed) log::Error("the findings cannot be brought up to date", {{"error", status}});
    on_status_(status);
  }
  service_.Tidy(Clock::now());
  diagnosis_.expires_at(Clock::time_point::max());
  DiagnoseWithin(interval);
}

}  // namespace multiproc::daemon
