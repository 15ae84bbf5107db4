#pragma once

#include <optional>

#include "multiproc/service/reading.h"

namespace multiproc::daemon {

/// For `run --stop-when-stalled`: kills the command and all that it started, once a restart is the remedy.
class Stopper {
 public:
  /// The reading must cover all ranks.
  void Follow(const service::Reading& reading, host::HostWatch& host);

 private:
  std::optional<Clock::time_point> down_since_;
};

}  // namespace multiproc::daemon
