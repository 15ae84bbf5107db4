#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "multiproc/base/clock.h"
#include "multiproc/process/host_scan.h"

namespace multiproc::process {

/// Keeps the latest scan of the host's processes, and takes another when asked. Scans start at least 250 ms apart
/// unless one is awaited, and take at most a fifth of a core. Safe from any thread.
class Scanner {
 public:
  explicit Scanner(std::function<HostScan()> scan = ScanHost) : scan_(std::move(scan)) {}

  /// Null before the first has finished.
  std::shared_ptr<const HostScan> latest() const;
  /// The latest from `ScanHost` or `ScanHolders`. Only its `holders` can be relied on.
  std::shared_ptr<const HostScan> latest_holders() const;
  /// A scan with this number or a higher one starts after this call, and so shows what has happened until now.
  std::uint64_t next_number() const;

  /// Returns at once. Another thread scans as soon as that is allowed.
  void ScanInBackground();
  /// The same for `ScanHolders`: 5 s after the last at the soonest, and for at most a hundredth of a core.
  void ScanAtLeisure();
  /// Scans on this thread. False if it is too soon after the last.
  bool ScanIfDue(Clock::time_point now);
  /// Waits for the scan of this number or a later one, which may start at once. It does not wait past the `deadline`,
  /// nor at all if scans take longer than that. The scan then goes on in the background.
  void Await(std::uint64_t number, Clock::time_point deadline);
  /// How long the last one took.
  Clock::duration cost() const;

 private:
  enum class Haste : std::uint8_t { kUnwanted, kAtLeisure, kSoon };

  Clock::time_point Due() const;
  void Request(Haste haste);
  void Scan(std::unique_lock<std::mutex>& lock, Clock::time_point now);
  void ScanHoldersNow(std::unique_lock<std::mutex>& lock);
  void Run(const std::stop_token& stop);

  std::function<HostScan()> scan_;
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  std::shared_ptr<const HostScan> latest_;
  std::shared_ptr<const HostScan> latest_holders_;
  Clock::time_point leisure_due_;
  std::uint64_t next_number_ = 1;
  Clock::time_point started_;
  Clock::time_point due_;
  Clock::duration cost_{};
  Haste wanted_ = Haste::kUnwanted;
  std::jthread thread_;
};

}  // namespace multiproc::process
