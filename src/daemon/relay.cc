#include "multiproc/daemon/relay.h"

#include <pthread.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <thread>

#include <boost/asio/post.hpp>

#include "multiproc/base/check.h"

namespace multiproc::daemon {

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

}  // namespace multiproc::daemon
