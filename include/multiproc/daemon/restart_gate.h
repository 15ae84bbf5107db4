#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

#include <boost/asio/io_context.hpp>

#include "multiproc/base/clock.h"

namespace multiproc::daemon {

/// Holds back whatever would have the server restarted, until the evidence is saved. Safe from any thread.
class RestartGate {
 public:
  using Passage = std::function<void()>;

  /// `save` is to look at the service afresh, and to call its argument once all that it found is saved. `timers` must
  /// run even if that hangs.
  RestartGate(boost::asio::io_context& timers, std::function<void(Passage)> save)
      : timers_(timers), save_(std::move(save)) {}

  /// An outage has been found.
  void Close() { ++outages_; }
  /// False if there is nothing to wait for. Otherwise `then` is called later, within about `patience`.
  bool Hold(Clock::duration patience, Passage then);
  void OpenForGood() { Release(UINT64_MAX); }

 private:
  void Release(std::uint64_t outages);

  boost::asio::io_context& timers_;
  std::function<void(Passage)> save_;
  std::atomic<std::uint64_t> outages_ = 0;
  std::mutex mutex_;
  std::uint64_t released_ = 0;
  std::multimap<std::uint64_t, Passage> held_;  ///< By the count of outages that each waits for.
};

}  // namespace multiproc::daemon
