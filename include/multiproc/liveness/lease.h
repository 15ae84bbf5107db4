#pragma once

#include <cstdint>

#include "multiproc/base/unique_fd.h"

namespace multiproc::liveness {

enum class Lease : std::uint8_t {
  kFree,     ///< Nobody, in any namespace, has the file open or mapped for writing.
  kHeld,     ///< Somebody has.
  kRefused,  ///< We neither own the file nor have CAP_LEASE, or leases are switched off.
};

/// Takes a read lease on a file opened read-only, and gives it straight back. A writer's `open` can be
/// held up for those two system calls at most.
Lease ProbeLease(const UniqueFd& file);

}  // namespace multiproc::liveness
