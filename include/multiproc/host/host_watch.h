#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "multiproc/base/clock.h"
#include "multiproc/host/process_table.h"

namespace multiproc::host {

/// Keeps the table of the host's processes, on one thread. While the table is wanted it is read once a second, or so
/// seldom as to take a hundredth of a core, and otherwise a fortieth as often. A question that only a thorough walk can
/// answer gets one early, for a fifth of a core at most. Safe from any thread.
class HostWatch {
 public:
  using Walk = std::function<ProcessTable(const ProcessTable* previous, bool thorough)>;
  using TableListener = std::function<void(const std::shared_ptr<const ProcessTable>&)>;

  /// `listener` is shown each table before anyone else is.
  explicit HostWatch(TableListener listener = {}, Walk walk = ReadProcesses)
      : listener_(std::move(listener)), walk_(std::move(walk)) {}

  /// Until this is called, it walks only to answer `Ask`.
  void KeepCurrent();
  /// Null before the first walk has ended.
  std::shared_ptr<const ProcessTable> latest() const;

  /// Has a table made whose `as_of` is past `serial`. These two return whether they waited for a new one, which they
  /// do only if it is likely to come within their `patience`.
  bool Ask(std::uint64_t serial, Clock::duration patience);
  /// A table is wanted that is no older than the pace: once, or `again` and again for the next minutes.
  bool Want(Clock::duration patience, bool again = true);
  /// Something may have changed, so the next table is wanted.
  void Doubt();

 private:
  Clock::duration Pace() const { return std::max<Clock::duration>(std::chrono::seconds(1), 100 * cost_); }
  Clock::time_point Due() const;
  void Wake();
  template <typename Predicate>
  bool Await(std::unique_lock<std::mutex>& lock, Clock::duration patience, Predicate has_come);
  void Run(const std::stop_token& stop);

  TableListener listener_;
  Walk walk_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<const ProcessTable> latest_;
  Clock::time_point started_;  ///< The latest walk, which may be under way.
  Clock::duration cost_{};     ///< Of the last that has ended.
  Clock::time_point wanted_until_;
  std::uint64_t asked_ = 0;
  bool keeps_current_ = false;
  bool is_awaited_ = false;
  bool is_doubted_ = false;
  std::jthread thread_;
};

}  // namespace multiproc::host
