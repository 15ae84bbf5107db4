#include "multiproc/roster/lease.h"

#include <fcntl.h>

#include <cerrno>
#include <csignal>

namespace multiproc::roster {

Lease ProbeLease(const UniqueFd& file) {
  // A writer that runs into our lease makes the kernel send SIGIO, which is fatal by default.
  [[maybe_unused]] static const auto previous_handler = std::signal(SIGIO, SIG_IGN);
  if (::fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0) {
    if (errno == EAGAIN) return Lease::kHeld;
    return errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP ? Lease::kUnsupported : Lease::kRefused;
  }
  ::fcntl(file.get(), F_SETLEASE, F_UNLCK);
  return Lease::kFree;
}

}  // namespace multiproc::roster
