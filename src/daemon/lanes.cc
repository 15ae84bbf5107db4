#include "multiproc/daemon/lanes.h"

#include <pthread.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <thread>

#include <boost/asio/post.hpp>

#include "multiproc/base/result.h"

namespace multiproc::daemon {

void Lane::Submit(endpoints::DataRequest request, http::Respond respond) {
  std::unique_lock lock(mutex_);
  waiting_[std::move(request)].push_back(std::move(respond));
  if (std::exchange(has_turn_, true)) return;
  lock.unlock();
  StartTurn();
}

void Lane::Ping(const std::shared_ptr<void>& token) {
  const std::lock_guard lock(mutex_);
  if (has_turn_) pings_.push_back(token);
}

void Lane::StartTurn() {
  start_([lane = shared_from_this()] { lane->TakeTurn(); });
}

void Lane::TakeTurn() {
  std::unique_lock lock(mutex_);
  const endpoints::RequestHandler::Requests batch = std::exchange(waiting_, {});
  lock.unlock();
  turn_(*this, batch);

  lock.lock();
  const auto answered = std::exchange(pings_, {});
  const bool has_more = has_turn_ = !waiting_.empty();
  lock.unlock();
  if (has_more) StartTurn();
}

Relay::Relay(boost::asio::io_context& io) : io_(io), alarm_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
  if (!alarm_) throw std::system_error(errno, std::generic_category(), "timerfd_create");
}

void Relay::Run() {
  const std::jthread other([this] {
    ::pthread_setname_np(::pthread_self(), "relay");
    Serve(false);
  });
  Serve(true);
}

void Relay::Post(std::function<void()> work, const boost::asio::any_io_executor& elsewhere) {
  if (!io_.get_executor().running_in_this_thread() || state_ != State::kPaired) {
    boost::asio::post(elsewhere, std::move(work));
    return;
  }
  // The requests that have already come are read first, so that they can share the work.
  boost::asio::post(io_, [this, work = std::move(work), elsewhere]() mutable {
    if (state_ == State::kPaired) {
      next_ = std::move(work);
    } else {
      boost::asio::post(elsewhere, std::move(work));
    }
  });
}

void Relay::Serve(bool has_loop) {
  using namespace std::chrono_literals;
  while (has_loop || AwaitLoop()) {
    while (!next_) {
      if (io_.run_one() > 0) continue;
      WakeOtherIn(1ns);
      return;
    }
    const std::function<void()> work = std::exchange(next_, nullptr);
    state_ = State::kPutDown;
    WakeOtherIn(1ms);
    work();
    has_loop = state_.exchange(State::kPaired) == State::kPutDown;
    if (has_loop) WakeOtherIn(0ns);
  }
}

bool Relay::AwaitLoop() {
  while (!io_.stopped()) {
    std::uint64_t alarms = 0;
    State expected = State::kPutDown;
    if (::read(alarm_.get(), &alarms, sizeof alarms) > 0 && state_.compare_exchange_strong(expected, State::kAlone))
      return true;
  }
  return false;
}

void Relay::WakeOtherIn(std::chrono::nanoseconds delay) {
  const itimerspec when{.it_value = {.tv_nsec = delay.count()}};
  CHECK(::timerfd_settime(alarm_.get(), 0, &when, nullptr) == 0);
}

RankLanes::~RankLanes() {
  pool_.stop();
  if (!opened_.try_wait()) Open();
  pool_.join();
}

void RankLanes::Submit(endpoints::DataRequest request, http::Respond respond) {
  const std::shared_ptr<Lane> lane = LaneOf(request.scope());
  lane->Submit(std::move(request), std::move(respond));
}

std::shared_ptr<Lane> RankLanes::LaneOf(const store::Scope& scope) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Lane>& lane = lanes_[scope];
  if (lane) return lane;
  const auto turn = [this, scope](Lane& own, const endpoints::RequestHandler::Requests& batch) {
    opened_.wait();
    if (own.handler().Answer(batch)) return;
    // Anyone can ask for any number, so a rank that does not exist keeps nothing.
    const std::lock_guard erasing(mutex_);
    lanes_.erase(scope);
  };
  lane =
      std::make_shared<Lane>([this](std::function<void()> work) { relay_.Post(std::move(work), pool_.get_executor()); },
                             endpoints::RequestHandler(service_, telemetry_, scope, false), turn);
  return lane;
}

void RankLanes::Ping(const std::shared_ptr<void>& token) {
  const std::lock_guard lock(mutex_);
  for (const auto& [scope, lane] : lanes_) lane->Ping(token);
}

void RankLanes::Prune(std::span<const merge::MergedRank> ranks) {
  std::vector<std::shared_ptr<Lane>> pruned;  // A large one is slow to free, so that happens after the lock is.
  const std::lock_guard lock(mutex_);
  std::erase_if(lanes_, [&](const auto& lane) {
    if (!lane.first || !merge::RanksWithId(ranks, *lane.first).empty()) return false;
    pruned.push_back(lane.second);
    return true;
  });
}

}  // namespace multiproc::daemon
