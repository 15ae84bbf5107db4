#pragma once

#include <functional>
#include <thread>

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

#include "multiproc/base/clock.h"

namespace multiproc::daemon {

/// Tells whether work is stuck, by sending a ping through it. For the thread that runs `io`.
class Watchdog {
 public:
  /// Must call its argument, from any thread, once the work has let the ping through.
  using Ping = std::function<void(std::function<void()>)>;

  Watchdog(boost::asio::io_context& io, Ping ping, std::function<void()> on_answer)
      : timer_(io), ping_(std::move(ping)), on_answer_(std::move(on_answer)) {}

  void Start(Clock::duration allowed);
  /// Whether no ping has come back for the time allowed. It counts ticks, so a stop of the whole process is not held
  /// against the work.
  bool stuck() const { return ticks_unanswered_ > kTicksAllowed; }

 private:
  static constexpr int kTicksAllowed = 8;

  void Tick();

  boost::asio::steady_timer timer_;
  Ping ping_;
  std::function<void()> on_answer_;
  Clock::duration interval_{};
  int ticks_unanswered_ = 0;
};

/// Ends the process with status 1, unless the thread that it returns is stopped in time.
[[nodiscard]] std::jthread ExitUnlessStoppedWithin(Clock::duration allowed);

}  // namespace multiproc::daemon
