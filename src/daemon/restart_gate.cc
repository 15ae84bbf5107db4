#include "multiproc/daemon/restart_gate.h"

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace multiproc::daemon {

bool RestartGate::Hold(Clock::duration patience, Passage then) {
  std::unique_lock lock(mutex_);
  const std::uint64_t outages = outages_;
  if (outages <= released_) return false;
  const bool is_under_way = held_.contains(outages);
  held_.emplace(outages, std::move(then));
  lock.unlock();
  if (is_under_way) return true;
  boost::asio::post(timers_, [this, outages, patience] {
    const auto timer = std::make_shared<boost::asio::steady_timer>(timers_, patience);
    timer->async_wait([this, outages, timer](boost::system::error_code /*never cancelled*/) { Release(outages); });
  });
  save_([this, outages] { Release(outages); });
  return true;
}

void RestartGate::Release(std::uint64_t outages) {
  std::unique_lock lock(mutex_);
  released_ = std::max(released_, outages);
  std::vector<Passage> passing;
  while (!held_.empty() && held_.begin()->first <= released_)
    passing.push_back(std::move(held_.extract(held_.begin()).mapped()));
  lock.unlock();
  for (const Passage& pass : passing) pass();
}

}  // namespace multiproc::daemon
