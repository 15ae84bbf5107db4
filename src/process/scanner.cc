#include "multiproc/process/scanner.h"

#include <pthread.h>

#include <algorithm>

namespace multiproc::process {

std::shared_ptr<const FdScan> Scanner::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

std::uint64_t Scanner::next_number() const {
  const std::lock_guard lock(mutex_);
  return next_number_;
}

void Scanner::ScanInBackground() {
  const std::lock_guard lock(mutex_);
  wanted_ = true;
  wake_.notify_one();
  if (thread_.joinable()) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  ::pthread_setname_np(thread_.native_handle(), "processes");
}

bool Scanner::ScanIfDue(Clock::time_point now) {
  std::unique_lock lock(mutex_);
  if (now < due_) return false;
  Scan(lock, now);
  return true;
}

void Scanner::Scan(std::unique_lock<std::mutex>& lock, Clock::time_point now) {
  const std::uint64_t number = next_number_++;
  wanted_ = false;
  lock.unlock();
  const auto start = Clock::now();
  const auto scan = std::make_shared<FdScan>(scan_());
  scan->number = number;
  const auto pause = std::max<Clock::duration>(std::chrono::milliseconds(250), 5 * (Clock::now() - start));
  lock.lock();
  due_ = now + pause;
  if (!latest_ || latest_->number < number) latest_ = scan;
}

void Scanner::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return wanted_; })) {
    wake_.wait_until(lock, stop, Clock::time_point(due_), [] { return false; });
    if (stop.stop_requested()) return;
    Scan(lock, Clock::now());
  }
}

}  // namespace multiproc::process
