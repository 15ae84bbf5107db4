#include "multiproc/host/host_watch.h"

#include <pthread.h>

namespace multiproc::host {

using namespace std::chrono_literals;

void HostWatch::KeepCurrent() {
  const std::lock_guard lock(mutex_);
  keeps_current_ = true;
  Wake();
}

std::shared_ptr<const ProcessTable> HostWatch::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

template <typename Predicate>
bool HostWatch::Await(std::unique_lock<std::mutex>& lock, Clock::duration patience, Predicate has_come) {
  Wake();
  const Clock::time_point now = Clock::now();
  return std::max(now, Due()) + cost_ < now + patience &&
         changed_.wait_until(lock, now + patience, std::move(has_come));
}

bool HostWatch::Ask(std::uint64_t serial, Clock::duration patience) {
  std::unique_lock lock(mutex_);
  const auto has_come = [&] { return latest_ && latest_->as_of > serial; };
  if (has_come()) return patience > 0s;
  asked_ = std::max(asked_, serial);
  is_awaited_ = is_awaited_ || patience > 0s;
  return Await(lock, patience, has_come);
}

bool HostWatch::Want(Clock::duration patience, bool again) {
  std::unique_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  const bool was_wanted = now < wanted_until_;
  wanted_until_ = std::max(wanted_until_, again ? now + 5min : now);
  if (was_wanted || !keeps_current_) return false;
  return Await(lock, now < started_ + Pace() ? 0s : patience, [this, old = latest_] { return latest_ != old; });
}

void HostWatch::Doubt() {
  const std::lock_guard lock(mutex_);
  if (!keeps_current_ || is_doubted_) return;
  is_doubted_ = true;
  Wake();
}

Clock::time_point HostWatch::Due() const {
  if (asked_ != 0) return started_ + std::max<Clock::duration>(is_awaited_ ? 0ms : 250ms, 5 * cost_);
  if (!keeps_current_) return Clock::time_point::max();
  return started_ + (is_doubted_ || started_ < wanted_until_ ? Pace() : 40 * Pace());
}

void HostWatch::Wake() {
  changed_.notify_all();
  if (thread_.joinable()) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  ::pthread_setname_np(thread_.native_handle(), "processes");
}

void HostWatch::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (const Clock::time_point due = Due(); Clock::now() < due) {
      changed_.wait_until(lock, stop, std::min(due, Clock::now() + 1h), [&] { return Due() != due; });
      continue;
    }
    const std::shared_ptr<const ProcessTable> previous = latest_;
    const bool thorough = asked_ != 0;
    is_doubted_ = false;
    started_ = Clock::now();
    lock.unlock();
    const Clock::duration before = ThreadCpuTime();
    const auto table = std::make_shared<const ProcessTable>(walk_(previous.get(), thorough));
    if (listener_) listener_(table);
    lock.lock();
    cost_ = ThreadCpuTime() - before;
    latest_ = table;
    if (table->as_of > asked_) std::tie(asked_, is_awaited_) = std::pair(0, false);
    changed_.notify_all();
  }
}

}  // namespace multiproc::host
