#pragma once

#include <functional>

#include "multiproc/base/result.h"

namespace multiproc::commands {

/// The work to be done beside a server.
struct Companion {
  /// Runs in the supervisor, before all else.
  std::function<void()> prepare;
  /// Runs in a process of its own, with every signal blocked, and returns an exit status. It is told whether this is
  /// its first start, and calls `ready` once it is under way. It is started again unless it returns 0. It gets
  /// SIGTERM when the server ends, even if the supervisor has been killed.
  std::function<int(bool first, const std::function<void()>& ready)> run;
  /// Runs in the supervisor, a few times a second.
  std::function<void()> tick;
  /// Runs once the server and `run` have both ended.
  std::function<void()> clean_up;
  int kept_descriptor = -1;  ///< The only one that stays open for them, besides standard error.
};

/// Starts a supervisor that keeps `companion` running until the calling process ends, whatever program that has become.
/// The supervisor is in a session of its own, and no `wait` of the caller sees it. Call this before starting threads.
///
/// Gives 0 once the companion is ready, or the status that it returned before that.
Result<int> StartSupervisor(const Companion& companion);

}  // namespace multiproc::commands
