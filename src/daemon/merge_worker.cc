#include "multiproc/daemon/merge_worker.h"

#include <pthread.h>

#include <algorithm>

#include <boost/asio/post.hpp>
#include <fmt/format.h>

#include "multiproc/base/text.h"

namespace multiproc::daemon {
namespace {

using namespace std::chrono_literals;
using boost::system::error_code;

/// Scrapes never wait for these: each reads the events and the shards for itself.
constexpr auto kInspectionInterval = 5s;
constexpr auto kInspectionAfterChange = 250ms;
constexpr auto kInspectionWithoutRoot = 1s;
constexpr auto kRescanInterval = 60s;

std::uint64_t VersionOf(service::Service& service) {
  std::uint64_t version = service.status() ? 1 : 0;
  for (const store::Directory* directory : service.store().directories()) version += directory->version();
  return version;
}

std::string Summarise(const findings::Survey& survey, const Status& refresh) {
  if (!refresh) return Printable(refresh.error().message);
  return fmt::format("{} of {} up, {}, {} series, {}",
                     std::ranges::count(survey.ranks, findings::RankState::kUp, &findings::RankStanding::state),
                     Counted(survey.ranks.size(), "rank"), Counted(survey.shards.total(), "shard"), survey.series,
                     Counted(survey.findings.size(), "finding"));
}

}  // namespace

MergeWorker::MergeWorker(config::Config config, bool exporter_metrics,
                         std::function<void(const std::string&)> on_status)
    : service_(std::move(config)),
      answerer_(service_, telemetry_, exporter_metrics),
      on_status_(std::move(on_status)) {}

MergeWorker::~MergeWorker() {
  io_.stop();
  if (thread_.joinable()) thread_.join();
  events_.release();
}

void MergeWorker::Start() {
  thread_ = std::thread([this] {
    ::pthread_setname_np(::pthread_self(), "merge");
    Inspect();
    if (service_.store().tree().event_fd() >= 0) AwaitEvents();
    io_.run();
  });
}

void MergeWorker::Ask(endpoints::Question question, http::Respond respond) {
  std::unique_lock lock(mutex_);
  const bool first = waiting_.empty();
  waiting_[std::move(question)].push_back(std::move(respond));
  lock.unlock();
  if (first) boost::asio::post(io_, [this] { AnswerWaiting(); });
}

void MergeWorker::AnswerWaiting() {
  std::unique_lock lock(mutex_);
  const auto batch = std::exchange(waiting_, {});
  lock.unlock();
  std::vector<const endpoints::Question*> questions;
  questions.reserve(batch.size());
  for (const auto& [question, askers] : batch) questions.push_back(&question);
  answerer_.Prepare(questions);
  NoteRefresh();
  for (const auto& [question, askers] : batch) {
    const http::Response response = answerer_.Answer(question);
    for (const http::Respond& respond : askers) respond(response);
  }
}

void MergeWorker::Reconfigure(config::Config config) {
  boost::asio::post(io_, [this, config = std::move(config)]() mutable {
    service_.Configure(std::move(config));
    Inspect();
  });
}

void MergeWorker::Post(std::function<void(telemetry::Telemetry&)> work) {
  boost::asio::post(io_, [this, work = std::move(work)] { work(telemetry_); });
}

void MergeWorker::AwaitEvents() {
  events_.assign(service_.store().tree().event_fd());
  events_.async_wait(boost::asio::posix::stream_descriptor::wait_read, [this](error_code cancelled) {
    if (!cancelled) OnEvents();
  });
}

// An application's own collector opens thousands of shards a second. So after each look we leave the
// events to pile up for a while, with the descriptor out of the loop so that they do not even wake us.
void MergeWorker::OnEvents() {
  events_.release();
  const auto start = Clock::now();
  const std::uint64_t before = VersionOf(service_);
  service_.Refresh(store::Depth::kEvents);
  NoteRefresh();
  const Clock::duration shortest = VersionOf(service_) == before ? 20ms : 2ms;
  event_pause_.expires_after(std::clamp<Clock::duration>(2 * (Clock::now() - start), shortest, 200ms));
  event_pause_.async_wait([this](error_code cancelled) {
    if (!cancelled) AwaitEvents();
  });
}

void MergeWorker::NoteRefresh() {
  ready_ = static_cast<bool>(service_.status());
  if (const std::string& root = service_.store().root().path; root != root_) {
    // This line is what explains a reset of every counter.
    if (!root.empty() && service_.config().layout.has_choice()) log::Info("the glob matches", {{"directory", root}});
    root_ = root;
  }
  if (VersionOf(service_) != inspected_version_) InspectWithin(kInspectionAfterChange);
}

void MergeWorker::InspectWithin(Clock::duration delay) {
  if (inspection_.expiry() <= Clock::now() + delay) return;
  inspection_.expires_after(delay);
  inspection_.async_wait([this](error_code cancelled) {
    if (!cancelled) Inspect();
  });
}

void MergeWorker::Inspect() {
  if (Clock::now() - rescanned_ > kRescanInterval) {
    rescanned_ = Clock::now();
    service_.store().Rescan();
  }
  const std::string status = Summarise(answerer_.Inspect(), service_.status());
  inspected_version_ = VersionOf(service_);
  NoteRefresh();
  if (std::exchange(status_, status) != status) on_status_(status);
  inspection_.expires_at(Clock::time_point::max());
  InspectWithin(ready_ ? kInspectionInterval : kInspectionWithoutRoot);
}

}  // namespace multiproc::daemon
