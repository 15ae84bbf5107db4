#pragma once

#include <optional>
#include <set>
#include <string>

#include "multiproc/host/host_scan.h"

/// An application may run with no shard open: the client makes none until a metric with labels is first used.
namespace multiproc::health {

/// What tells the processes of one directory's application.
struct Traces {
  FileId directory;
  uid_t owner = 0;
  std::int64_t last_change_ns = 0;  ///< When its newest shard was made, or else when it was made or emptied.
  std::set<std::size_t> commands;   ///< Of the writers that it has had.
  bool writers_hidden = false;      ///< The last ones could not be seen.
};

struct Sighting {
  std::optional<host::Identity> process;  ///< One of the application's.
  std::string doubt;                      ///< Else why it may be running all the same.
};

Sighting FindApplication(const host::HostScan& scan, const Traces& traces);

}  // namespace multiproc::health
