#pragma once

#include <cstdint>

#include "multiproc/base/unique_fd.h"

namespace multiproc::roster {

enum class Lease : std::uint8_t {
  kFree,         ///< Nobody, in any namespace, has the file open for writing; nor mapped, except on overlayfs.
  kHeld,         ///< Somebody has.
  kRefused,      ///< We neither own the file nor have CAP_LEASE.
  kUnsupported,  ///< The kernel or the file system has no leases.
};

/// Whether it says anything of the file's writers.
constexpr bool IsAnswer(Lease lease) { return lease == Lease::kFree || lease == Lease::kHeld; }

/// Takes a read lease on a file opened read-only, and gives it straight back. A writer's `open` can be
/// held up between those two system calls.
Lease ProbeLease(const UniqueFd& file);

}  // namespace multiproc::roster
