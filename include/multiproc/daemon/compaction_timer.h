#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "multiproc/compaction/compactor.h"

namespace multiproc::daemon {

/// Compacts at the configured interval, on a thread and with a store of its own. To the rest of the
/// daemon it is no different from the `compact` command.
class CompactionTimer {
 public:
  /// `served` gives what to compact, if there is anything.
  CompactionTimer(std::function<std::optional<config::Config>()> served,
                  std::function<void(const compaction::Summary&)> on_done)
      : served_(std::move(served)), on_done_(std::move(on_done)) {}

  /// A run under the old configuration is asked to stop.
  void Configure(const config::Config& config);

 private:
  void Run(const std::stop_token& stop);

  std::function<std::optional<config::Config>()> served_;
  std::function<void(const compaction::Summary&)> on_done_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  config::Compaction settings_;
  std::stop_source current_run_;
  std::jthread thread_;
};

}  // namespace multiproc::daemon
