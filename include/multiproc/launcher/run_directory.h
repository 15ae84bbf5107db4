#pragma once

#include <string>

#include "multiproc/base/result.h"
#include "multiproc/base/unique_fd.h"

namespace multiproc::launcher {

/// A private directory for one run of a server: `TMPDIR/multiproc-run-PID-RANDOM`. The root is inside it, so that the
/// server can make its ranks' directories beside the root.
class RunDirectory {
 public:
  /// Only chooses the name.
  RunDirectory();

  std::string root() const { return path_ + "/metrics"; }
  /// While some process holds this descriptor, neither a later run nor systemd-tmpfiles removes the directory.
  int lock() const { return lock_.get(); }

  /// Also removes what this user's earlier runs had to leave, as when the kernel ended a whole container.
  Status Create();
  /// Does nothing unless it was created. Waits a while for writers to end, and leaves it if they do not.
  void Remove() const;

 private:
  std::string path_;
  UniqueFd lock_;
};

}  // namespace multiproc::launcher
