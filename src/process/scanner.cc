#include "multiproc/process/scanner.h"

#include <pthread.h>

#include <algorithm>

namespace multiproc::process {

std::shared_ptr<const HostScan> Scanner::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

std::shared_ptr<const HostScan> Scanner::latest_holders() const {
  const std::lock_guard lock(mutex_);
  return latest_holders_;
}

std::uint64_t Scanner::next_number() const {
  const std::lock_guard lock(mutex_);
  return next_number_;
}

Clock::duration Scanner::cost() const {
  const std::lock_guard lock(mutex_);
  return cost_;
}

void Scanner::ScanInBackground() {
  const std::lock_guard lock(mutex_);
  Request(Haste::kSoon);
}

void Scanner::ScanAtLeisure() {
  const std::lock_guard lock(mutex_);
  if (wanted_ == Haste::kUnwanted) Request(Haste::kAtLeisure);
}

void Scanner::Await(std::uint64_t number, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (next_number_ <= number) {
    due_ = std::min(due_, started_ + (5 * cost_));
    Request(Haste::kSoon);
  }
  const auto has_come = [&] { return latest_ && latest_->number >= number; };
  if (std::max(Clock::now(), next_number_ <= number ? due_ : started_) + cost_ < deadline)
    wake_.wait_until(lock, deadline, has_come);
}

Clock::time_point Scanner::Due() const { return wanted_ == Haste::kAtLeisure ? leisure_due_ : due_; }

void Scanner::Request(Haste haste) {
  wanted_ = haste;
  wake_.notify_all();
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
  wanted_ = Haste::kUnwanted;
  lock.unlock();
  const auto start = Clock::now();
  const auto scan = std::make_shared<HostScan>(scan_());
  scan->number = number;
  const auto cost = Clock::now() - start;
  lock.lock();
  started_ = now;
  cost_ = cost;
  due_ = now + std::max<Clock::duration>(std::chrono::milliseconds(250), 5 * cost);
  if (!latest_ || latest_->number < number) latest_holders_ = latest_ = scan;
  wake_.notify_all();
}

void Scanner::ScanHoldersNow(std::unique_lock<std::mutex>& lock) {
  wanted_ = Haste::kUnwanted;
  lock.unlock();
  const auto start = Clock::now();
  auto scan = std::make_shared<const HostScan>(ScanHolders());
  lock.lock();
  latest_holders_ = std::move(scan);
  leisure_due_ = start + std::max<Clock::duration>(std::chrono::seconds(5), 100 * (Clock::now() - start));
}

void Scanner::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return wanted_ != Haste::kUnwanted; })) {
    const Clock::time_point due = Due();
    if (wake_.wait_until(lock, stop, due, [&] { return Due() != due; })) continue;
    if (stop.stop_requested()) return;
    wanted_ == Haste::kAtLeisure ? ScanHoldersNow(lock) : Scan(lock, Clock::now());
  }
}

}  // namespace multiproc::process
