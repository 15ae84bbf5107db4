#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "multiproc/host/process.h"

namespace multiproc::host {

/// What a process did over a moment.
struct Conduct {
  /// From the most telling to the least.
  enum class Doing : std::uint8_t {
    kEnded,
    kStopped,   ///< By a signal, a debugger or a freezer.
    kInKernel,  ///< In a wait that no signal ends, as in a driver or on a disk.
    kSpinning,
    kBlocked,
  };

  Doing doing = Doing::kEnded;
  char state = 0;  ///< Of its main thread, as `ps` shows it.
  double cpu_cores = 0;
  std::string wait_channel;  ///< Where in the kernel that thread waits. Empty if it does not, or that is hidden.
};

/// One for each process. It takes a fifth of a second, unless all have ended.
std::vector<Conduct> WatchConduct(std::span<const Identity> processes);

}  // namespace multiproc::host
