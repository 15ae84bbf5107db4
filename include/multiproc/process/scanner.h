#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "multiproc/base/clock.h"
#include "multiproc/process/fd_scan.h"

namespace multiproc::process {

/// Keeps the latest scan of the host's descriptors, and takes another when asked. Scans start at least 250 ms apart,
/// and take at most a fifth of a core. Safe from any thread.
class Scanner {
 public:
  explicit Scanner(std::function<FdScan()> scan = ScanDescriptors) : scan_(std::move(scan)) {}

  /// Null before the first has finished.
  std::shared_ptr<const FdScan> latest() const;
  /// A scan with this number or a higher one starts after this call, and so shows what has happened until now.
  std::uint64_t next_number() const;

  /// Returns at once. Another thread scans as soon as that is allowed.
  void ScanInBackground();
  /// Scans on this thread. False if it is too soon after the last.
  bool ScanIfDue(Clock::time_point now);

 private:
  void Scan(std::unique_lock<std::mutex>& lock, Clock::time_point now);
  void Run(const std::stop_token& stop);

  std::function<FdScan()> scan_;
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  std::shared_ptr<const FdScan> latest_;
  std::uint64_t next_number_ = 1;
  Clock::time_point due_;
  bool wanted_ = false;
  std::jthread thread_;
};

}  // namespace multiproc::process
