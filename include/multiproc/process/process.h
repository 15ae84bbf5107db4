#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "multiproc/base/file.h"

/// Everything that we learn about processes comes through this module. What this header asks of /proc concerns one
/// process, and is quick enough for a scrape.
namespace multiproc::process {

/// A process, told from later ones with its pid by when it started.
struct Identity {
  pid_t pid = 0;
  std::uint64_t start_ticks = 0;

  auto operator<=>(const Identity&) const = default;
};

/// Nothing for a zombie.
std::optional<Identity> Find(pid_t pid);
/// False unless /proc shows it: an error in reading is no sign of death.
bool HasEnded(const Identity& process);
/// On the scale of file times.
std::int64_t StartTime(const Identity& process);
/// Whether the process has a shard open for writing. Nothing where /proc does not say.
std::optional<bool> Holds(pid_t pid, const FileId& shard);

/// Whether the process has a shard of this inode number mapped for writing.
bool Maps(pid_t pid, std::uint64_t inode);

struct Usage {
  double cpu_seconds = 0;
  std::uint64_t resident_bytes = 0;
  std::uint64_t virtual_bytes = 0;
  std::uint64_t open_descriptors = 0;
  std::uint64_t descriptor_limit = 0;
};

/// What /proc does not show is 0.
Usage OwnUsage();

}  // namespace multiproc::process
