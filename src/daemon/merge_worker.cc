#include "multiproc/daemon/merge_worker.h"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <ranges>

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

constexpr auto kDiagnosisAfterChange = 250ms;

constexpr auto kRescanInterval = 60s;

/// A disk that hangs must not keep a server from being restarted.
constexpr auto kTimeForEvidence = 3s;

std::string Summarise(const findings::Diagnosis& diagnosis) {
  const service::Reading& reading = diagnosis.reading;
  if (!reading.status()) return Printable(reading.status().error().message);
  const auto stalled = std::ranges::count(diagnosis.findings, findings::Code("rank_stalled"), &findings::Finding::code);
  return fmt::format("{} of {} up, {}{}, {} series, {}",
                     std::ranges::count_if(reading.health | std::views::values, &health::RankHealth::is_up),
                     Counted(reading.health.size(), "rank"), stalled > 0 ? fmt::format("{} stalled, ", stalled) : "",
                     Counted(reading.ServedCounts().shards.total(), "shard"), diagnosis.series,
                     Counted(diagnosis.findings.size(), "finding"));
}

/// Often enough to see a stall or a new service in time. Within that, a large service is read less often, to keep the
/// idle cost down.
Clock::duration IntervalAfter(const service::Reading& reading, Clock::duration cost) {
  const auto ranks = reading.health | std::views::values;
  const locate::Layout& layout = reading.config->layout;
  const bool has_signals = reading.sightings->started || !reading.config->server.url.empty() ||
                           std::ranges::any_of(ranks, [](const auto& rank) { return !rank.signals().empty(); });
  const auto is_starting = [](const auto& rank) { return rank.verdict.health == health::Health::kStarting; };
  const bool awaits_service =
      !reading.status() || (reading.sightings->started && std::ranges::any_of(ranks, is_starting)) ||
      (layout.discover && std::ranges::none_of(ranks, &health::RankHealth::is_up)) ||
      (layout.follows_command() && reading.ServedCounts().writers.MostAlive() == Liveness::kDead);
  Clock::duration affordable =
      awaits_service ? 1s : std::clamp<Clock::duration>(2000 * cost, 5s, has_signals ? 15s : 60s);
  // Only a look between two changes can tell their order.
  if (std::ranges::any_of(reading.ranks, [](const auto& rank) { return rank.plan->goes_by_changes; }))
    affordable = std::clamp<Clock::duration>(100 * cost, 100ms, affordable);
  return has_signals ? std::clamp<Clock::duration>(reading.config->health.stall_after / 8, 10ms, affordable)
                     : affordable;
}

}  // namespace

MergeWorker::MergeWorker(const config::Config& config, const config::Invocation& invocation, Relay& relay,
                         std::function<void(const std::string&)> on_status)
    : service_(config, std::bind_front(&MergeWorker::OnRefresh, this)),
      on_status_(std::move(on_status)),
      state_(service_, config),
      gate_(relay.io(),
            [this](RestartGate::Passage saved) {
              boost::asio::post(io_, [this, saved = std::move(saved)] {
                Diagnose();
                recorder_.AfterSaving(saved);
              });
            }),
      asker_({service_.judge().monitor(), telemetry_, [this] { boost::asio::post(io_, [this] { DiagnoseSoon(); }); }}),
      service_lane_(std::make_shared<Lane>(
          [this](std::function<void()> work) { boost::asio::post(io_, std::move(work)); },
          endpoints::RequestHandler(service_, telemetry_, store::Scope(), !invocation.disable_exporter_metrics),
          [](Lane& lane, const endpoints::RequestHandler::Requests& batch) { lane.handler().Answer(batch); })),
      rank_lanes_(service_, telemetry_, relay) {
  service_.judge().ExpectTestimony();
  service_.judge().monitor().OnChange(std::bind_front(&MergeWorker::OnHealthChange, this));
  if (invocation.stop_when_stalled) stopper_.emplace();
}

MergeWorker::~MergeWorker() {
  io_.stop();
  ::eventfd_write(stopping_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

void MergeWorker::Start() {
  thread_ = std::thread([this] {
    ::pthread_setname_np(::pthread_self(), "merge");
    state_.Start();
    recorder_.Start(service_lane_->handler().history());
    // Only the first reading waits for the host's processes, so that the first scrape knows as much as a command.
    service_.host().Ask(NextSerial(), 10s);
    Diagnose();
    service_.store().StopAwaitingTables();
    service_.host().KeepCurrent();
    rank_lanes_.Open();
    state_.Wake();
    events_ = std::jthread([this] { FollowEvents(); });
    io_.run();
    TakeLastLook();
  });
}

/// It logs no finding: those of a server that is being stopped are no news.
void MergeWorker::TakeLastLook() {
  timeline::History& history = service_lane_->handler().history();
  std::ignore = service_.memory().Run([&] {
    const findings::Diagnosis last{.reading = service_.Read({.in_background = true}), .series = series_};
    history.Record(last.reading);
    recorder_.Finish(last, history);
  });
}

void MergeWorker::OnHealthChange(RankId rank, const health::Verdict* before, const health::Verdict& now) {
  if (now.needs_restart()) gate_.Close();
  // A rank that is well may go between busy and idle many times a second.
  const bool is_routine =
      before != nullptr ? std::min(before->health, now.health) >= health::Health::kBusy : now.is_ready();
  if (before == nullptr || before->health != now.health) {
    log::Write(is_routine ? log::Level::kDebug : log::Level::kInfo, "health",
               {{"rank", RankName(rank)},
                {"health", std::string(ToString(now.health))},
                {"was", std::string(before != nullptr ? ToString(before->health) : "unseen")},
                {"reason", now.reason}});
  }
  if (!is_routine) boost::asio::post(io_, [this] { DiagnoseSoon(); });
}

bool MergeWorker::AwaitEvidence(RestartGate::Passage then) {
  return gate_.Hold(kTimeForEvidence + timeline::TimeForCommand(service_.config()->health), std::move(then));
}

/// It has a thread of its own, since a shard must be opened before an exit hook deletes it, however long a reply takes.
void MergeWorker::FollowEvents() {
  ::pthread_setname_np(::pthread_self(), "events");
  std::array<pollfd, 2> awaited = {{{stopping_.get(), POLLIN}, {service_.store().event_fd(), POLLIN}}};
  for (std::uint64_t changes = 0; ::poll(awaited.data(), 2, -1) < 0 || awaited[0].revents == 0;) {
    const Clock::duration before = ThreadCpuTime();
    const std::uint64_t earlier = std::exchange(changes, service_.TakeEvents());
    // An application's own collector opens thousands of shards a second, so events are left to pile up for a while.
    const auto pause =
        std::clamp<Clock::duration>(2 * (ThreadCpuTime() - before), changes != earlier ? 2ms : 20ms, 200ms);
    ::poll(awaited.data(), 1, static_cast<int>(pause / 1ms));
  }
}

void MergeWorker::Submit(endpoints::DataRequest request, http::Respond respond) {
  using Resource = endpoints::DataRequest::Resource;
  last_request_.store(Clock::now(), std::memory_order_relaxed);
  if (request.kind == Resource::kHealth && request.probe != health::Probe::kReady) {
    respond = [this, at_once = std::move(respond)](const http::Response& response) {
      if (response.status != 503 || !AwaitEvidence(std::bind_front(at_once, response))) at_once(response);
    };
  }
  if (request.kind == Resource::kIncidents) {
    // This waits until those of the last daemon have been read.
    boost::asio::post(io_, std::bind_front(&Recorder::Answer, &recorder_, std::move(request), std::move(respond)));
  } else if (request.is_urgent()) {
    rank_lanes_.Submit(std::move(request), std::move(respond));
  } else {
    service_lane_->Submit(std::move(request), std::move(respond));
  }
}

void MergeWorker::Reconfigure(config::Config config) {
  boost::asio::post(io_, [this, config = std::move(config)]() mutable {
    state_.Configure(config);
    service_.Configure(std::move(config));
    Diagnose();
  });
}

void MergeWorker::RecordCompaction(const compaction::Summary& summary) {
  boost::asio::post(io_, [this, summary] {
    telemetry_.RecordCompaction(summary.folded + summary.removed, summary.errors.empty());
    std::string failure = summary.errors.empty() ? "" : summary.errors.front();
    if (summary.errors.size() > 1) failure += ", and " + Counted(summary.errors.size() - 1, "more error");
    service_.NoteUpkeep([&](service::Upkeep& upkeep) {
      upkeep.compaction_failure = std::move(failure);
      upkeep.left_uncompacted = 0;
      for (const auto& [reason, shards] : summary.left_alone) upkeep.left_uncompacted += shards;
    });
    DiagnoseWithin(kDiagnosisAfterChange);
  });
}

void MergeWorker::Ping(std::function<void()> done) {
  const std::shared_ptr<void> token(nullptr, [done = std::move(done)](void* /*nothing*/) { done(); });
  boost::asio::post(io_, [token] {});
  rank_lanes_.Ping(token);
}

void MergeWorker::Post(std::function<void(endpoints::Telemetry&)> work) {
  boost::asio::post(io_, [this, work = std::move(work)] { work(telemetry_); });
}

std::optional<config::Config> MergeWorker::Served() const {
  const std::lock_guard lock(served_mutex_);
  if (!served_config_) return std::nullopt;
  config::Config config = *served_config_;
  config.layout.chosen = served_root_;
  return config;
}

void MergeWorker::NoteServed(const service::Reading& reading) {
  const std::lock_guard lock(served_mutex_);
  served_config_ = reading.status() ? reading.config : nullptr;
  served_root_ = reading.refreshed.overview->root;
}

void MergeWorker::OnRefresh(const store::Refreshed& refreshed) {
  const std::string& root = refreshed.overview->root;
  const locate::Layout& layout = refreshed.overview->options->layout;
  ready_ = static_cast<bool>(refreshed.status);
  // This line is what explains a reset of every counter.
  if (refreshed.root_changed && !root.empty() && root != layout.RootsText())
    log::Info(layout.discover || layout.command != 0 ? "discovered" : "the glob matches", {{"directory", root}});
  if (changes_.exchange(refreshed.changes) == refreshed.changes) return;
  state_.Wake();
  boost::asio::dispatch(io_, [this] { DiagnoseSoon(); });
}

void MergeWorker::DiagnoseSoon() {
  DiagnoseWithin(std::max<Clock::duration>(kDiagnosisAfterChange, rested_ - Clock::now()));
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
  Clock::duration interval = 5s;
  const Clock::duration before = ThreadCpuTime();
  const Status diagnosed = service_lane_->handler().Diagnose([&](const findings::Diagnosis& diagnosis) {
    const service::Reading& reading = diagnosis.reading;
    status = Summarise(diagnosis);
    // The first reading, and one after many changes, cost far more than the next will.
    const Clock::duration cost = ThreadCpuTime() - before;
    const Clock::duration usual_cost = std::min(cost, std::exchange(diagnosis_cost_, cost));
    // Fewer looks delay the news of a pause, so the budget is tight only while nobody goes by our word.
    const Clock::duration asking_cost = asker_.TakeCost();
    const bool is_consulted = Clock::now() - last_request_.load() < 1min;
    interval = IntervalAfter(reading, is_consulted ? usual_cost : 3 * (usual_cost + asking_cost) / 2);
    rested_ = Clock::now() + 20 * usual_cost;
    if (reading.status()) rank_lanes_.Prune(reading.ranks);
    NoteServed(reading);
    asker_.Follow(reading);
    series_ = diagnosis.series;
    recorder_.Follow(diagnosis, service_lane_->handler().history());
    const auto look_again = [this] { boost::asio::post(io_, [this] { DiagnoseWithin(0s); }); };
    if (stopper_ && !AwaitEvidence(look_again)) stopper_->Follow(reading, service_.host());
    const config::Config& config = *reading.config;
    if (config.profile_is_picked && std::exchange(picked_profile_, config.profile) != config.profile)
      log::Info("the profile is picked", {{"profile", config.profile}});
  });
  if (!diagnosed) status = diagnosed.error().message;
  if (std::exchange(status_, status) != status) {
    if (!diagnosed) log::Error("the findings cannot be brought up to date", {{"error", status}});
    on_status_(status);
  }
  service_.memory().Tidy(Clock::now());
  log::Flush();
  diagnosis_.expires_at(Clock::time_point::max());
  DiagnoseWithin(interval);
}

}  // namespace multiproc::daemon
