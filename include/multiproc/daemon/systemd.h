#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "multiproc/base/clock.h"

/// The protocols of sd_notify(3), sd_watchdog_enabled(3) and sd_listen_fds(3). libsystemd cannot be linked statically.
namespace multiproc::daemon::systemd {

/// Does nothing outside systemd. Safe from any thread.
void Notify(std::string_view state);
std::optional<Clock::duration> WatchdogTimeout();
std::vector<int> ListeningSockets();
/// For a process that is not the one which systemd started. Call it before starting threads.
void Disconnect();

}  // namespace multiproc::daemon::systemd
