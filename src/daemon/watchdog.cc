#include "multiproc/daemon/watchdog.h"

#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include <boost/asio/post.hpp>

#include "multiproc/base/log.h"

namespace multiproc::daemon {

void Watchdog::Start(Clock::duration allowed) {
  interval_ = allowed / kTicksAllowed;
  Tick();
}

void Watchdog::Tick() {
  if (ticks_unanswered_++ == 0) {
    ping_([this, executor = timer_.get_executor()] {
      boost::asio::post(executor, [this] {
        if (stuck()) log::Info("merging goes on");
        ticks_unanswered_ = 0;
        on_answer_();
      });
    });
  }
  if (ticks_unanswered_ == kTicksAllowed + 1) log::Error("merging is stuck");
  timer_.expires_after(interval_);
  timer_.async_wait([this](boost::system::error_code cancelled) {
    if (!cancelled) Tick();
  });
}

std::jthread ExitUnlessStoppedWithin(Clock::duration allowed) {
  return std::jthread([allowed](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, allowed, [] { return false; });
    if (stop.stop_requested()) return;
    log::Error("shutdown is past its deadline; exiting without waiting for the work under way");
    std::_Exit(EXIT_FAILURE);
  });
}

}  // namespace multiproc::daemon
