#include "multiproc/daemon/event_follower.h"

#include <pthread.h>

#include <algorithm>

namespace multiproc::daemon {

EventFollower::~EventFollower() {
  io_.stop();
  if (thread_.joinable()) thread_.join();
  events_.release();
}

void EventFollower::Start() {
  if (service_.store().event_fd() < 0) return;
  AwaitEvents();
  thread_ = std::thread([this] { io_.run(); });
  ::pthread_setname_np(thread_.native_handle(), "events");
}

void EventFollower::AwaitEvents() {
  events_.assign(service_.store().event_fd());
  events_.async_wait(boost::asio::posix::stream_descriptor::wait_read, [this](boost::system::error_code cancelled) {
    if (!cancelled) OnEvents();
  });
}

// An application's own collector opens thousands of shards a second. So after each look we leave the
// events to pile up for a while, with the descriptor out of the loop so that they do not even wake us.
void EventFollower::OnEvents() {
  using namespace std::chrono_literals;
  events_.release();
  const Clock::duration before = ThreadCpuTime();
  const std::uint64_t changes = service_.TakeEvents();
  pause_.expires_after(
      std::clamp<Clock::duration>(2 * (ThreadCpuTime() - before), changes != changes_ ? 2ms : 20ms, 200ms));
  changes_ = changes;
  pause_.async_wait([this](boost::system::error_code cancelled) {
    if (!cancelled) AwaitEvents();
  });
}

}  // namespace multiproc::daemon
