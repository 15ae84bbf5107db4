#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "multiproc/base/result.h"

namespace multiproc::host {

/// A TCP socket on which a process listens.
struct OpenPort {
  std::string host;  ///< Where to dial it: loopback, if it takes every address.
  std::uint16_t number = 0;
  std::string link;    ///< The path of a descriptor for it, under /proc.
  std::string socket;  ///< Where that leads.
  /// Why dialling it might reach another program. Empty if it could not.
  std::string obstacle;

  /// Whether the process still has it.
  bool IsHeld() const;
  bool operator==(const OpenPort&) const = default;
};

/// The sockets on which `processes` listen, on one port or on any, in the network namespace of the first. Nothing is
/// connected to. Fails if /proc may have hidden one.
Result<std::vector<OpenPort>> FindPorts(std::span<const pid_t> processes, std::optional<std::uint16_t> number);

}  // namespace multiproc::host
