#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "multiproc/base/clock.h"
#include "multiproc/base/file.h"
#include "multiproc/base/result.h"

namespace multiproc::commands {

/// Where the command of one `run` writes.
///
/// A temporary one is `multiproc-run-PID-RANDOM`. The root is inside it, so that the server can make its ranks'
/// directories beside the root. The superuser's command may change to any user at any moment, so its root is open to
/// all, behind a name that only the command is told. The exporter, which shows its root to anyone, goes by a link:
///
///     multiproc-run-PID-RANDOM/    0711
///       SECRET/metrics/            0777
///       private/                   0700
///         run -> ../SECRET
class RunDirectory {
 public:
  /// In `TMPDIR`, or in another usual place if that is full, cannot share mappings or is closed to other users. It also
  /// removes what this user's earlier runs had to leave, as when the kernel ended a whole container.
  static Result<RunDirectory> MakeTemporary();
  /// It is made if need be, for `owner` if there is one, and is never removed.
  static Result<RunDirectory> MakeNamed(const std::string& root, std::optional<uid_t> owner);

  const std::string& root() const { return root_; }
  /// The same directory, as the command is to know it.
  const std::string& root_for_command() const { return root_for_command_; }
  /// While some process holds this descriptor, neither a later run nor systemd-tmpfiles removes the directory.
  int lock() const { return lock_.get(); }

  /// Call a few times a second. While the command has changed to just one user, who writes there, it closes the root
  /// to all others, even those who have learnt its name.
  void Guard(pid_t command);
  /// Waits a while for the processes that use it to end, and leaves it if they do not.
  void Remove() const;

 private:
  static Result<RunDirectory> MakeIn(const std::string& place);
  Status MakeSecretRoot();

  std::string temporary_;  ///< Empty for a named one.
  std::string root_;
  std::string root_for_command_;
  std::string secret_;  ///< The path of the directory that has the secret name, if there is one.
  UniqueFd lock_;
  uid_t guest_ = 0;  ///< The user whom it is closed for, or 0.
  Clock::time_point next_guard_;
};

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

/// Nothing in a container can kill its first process. So if the caller is that, it stays behind, to pass signals on and
/// to exit with its child's status, and only the child returns.
Status StandAsInit();

/// Starts a supervisor that keeps `companion` running until the calling process ends, whatever program that has become.
/// The supervisor is in a session of its own, and no `wait` of the caller sees it. Call this before starting threads.
///
/// Gives 0 once the companion is ready, or the status that it returned before that.
Result<int> StartSupervisor(const Companion& companion);

}  // namespace multiproc::commands
