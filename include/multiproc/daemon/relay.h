#pragma once

#include <atomic>
#include <functional>

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/io_context.hpp>

#include "multiproc/base/unique_fd.h"

namespace multiproc::daemon {

/// Runs the network's loop, on one of two threads at a time. Waking another thread for a small rank's scrape, and being
/// woken in turn, costs as much as the scrape. So the thread that has read the request puts the loop down and does the
/// work itself. If that takes over a millisecond, for whatever reason, the other thread picks the loop up.
class Relay {
 public:
  explicit Relay(boost::asio::io_context& io);

  /// Until the loop stops, and any work has ended.
  void Run();

  /// Has the loop's thread do `work`, if this is that thread and the other stands by. Else it goes `elsewhere`.
  void Post(std::function<void()> work, const boost::asio::any_io_executor& elsewhere);

 private:
  enum class State {
    kPaired,   ///< One thread has the loop, and the other stands by.
    kPutDown,  ///< One is at work, and the other stands by.
    kAlone,    ///< One is at work, and the other has the loop.
  };

  void Serve(bool has_loop);
  /// False once the loop has stopped.
  bool AwaitLoop();
  /// 0 for never.
  void WakeOtherIn(std::chrono::nanoseconds delay);

  boost::asio::io_context& io_;
  UniqueFd alarm_;
  std::atomic<State> state_ = State::kPaired;
  std::function<void()> next_;  ///< It belongs to the thread that has the loop.
};

}  // namespace multiproc::daemon
