#include "multiproc/daemon/compaction_timer.h"

#include "multiproc/base/clock.h"
#include "multiproc/base/log.h"
#include "multiproc/base/text.h"

namespace multiproc::daemon {

void CompactionTimer::Configure(const config::Config& config) {
  const std::lock_guard lock(mutex_);
  settings_ = config.compaction;
  std::exchange(current_run_, {}).request_stop();
  wake_.notify_one();
  if (config.compaction.enabled && !thread_.joinable())
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void CompactionTimer::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  auto last = Clock::now();
  std::vector<std::string> last_errors;
  while (!stop.stop_requested()) {
    const config::Compaction settings = settings_;
    std::stop_source run = current_run_;
    const auto reconfigured = [&] { return run.stop_requested(); };
    const bool woken = settings.enabled ? wake_.wait_until(lock, stop, last + settings.interval, reconfigured)
                                        : wake_.wait(lock, stop, reconfigured);
    if (woken || stop.stop_requested()) continue;

    lock.unlock();
    const std::stop_callback pass_on(stop, [&] { run.request_stop(); });
    const std::optional<config::Config> served = served_();
    const compaction::Summary summary =
        served ? compaction::Compact(*served, {.stop = run.get_token()}) : compaction::Summary();
    if (summary.folded + summary.removed > 0) {
      log::Info("compacted", {{"folded", std::to_string(summary.folded)},
                              {"removed", std::to_string(summary.removed)},
                              {"bytes_freed", std::to_string(summary.bytes_freed)}});
    }
    if (!run.stop_requested()) {
      if (std::exchange(last_errors, summary.errors) != summary.errors && !summary.errors.empty()) {
        log::Error("compaction failed", {{"error", Join(summary.errors, "; ")}});
      }
      on_done_(summary);
    }
    last = Clock::now();
    lock.lock();
  }
}

}  // namespace multiproc::daemon
