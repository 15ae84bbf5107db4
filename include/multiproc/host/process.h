#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "multiproc/base/file.h"

namespace multiproc::host {

// Everything that we learn about processes comes through this module. What this header asks of /proc concerns one
// process, and is quick enough for a scrape.

/// A process, told from later ones with its pid by when it started.
struct Identity {
  pid_t pid = 0;
  std::uint64_t start_ticks = 0;
  std::uint64_t image = 0;  ///< The same for a program and all that fork from it.
  std::size_t command = 0;  ///< The same for each run of one command line, and seldom for another.
  bool forked = false;      ///< It has run no program since its fork.
  pid_t parent = 0;         ///< When it was looked at.

  auto operator<=>(const Identity& other) const {
    return std::pair(pid, start_ticks) <=> std::pair(other.pid, other.start_ticks);
  }
  bool operator==(const Identity& other) const { return std::is_eq(*this <=> other); }
};

/// What `ps` calls the process that `run` leaves beside a server. It may be the server's child, and is no part of it.
inline constexpr const char* kSupervisorName = "multiproc-run";

/// Nothing for a zombie.
std::optional<Identity> Find(pid_t pid);
/// False unless /proc shows it: an error in reading is no sign of death.
bool HasEnded(const Identity& process);
/// Whether it is stopped, frozen or asleep in the kernel, so that it does nothing.
bool IsHalted(const Identity& process);
/// In Unix nanoseconds, on the scale of file times. It is up to a clock tick early.
std::int64_t StartTime(const Identity& process);
/// These two take a file's time, and are false where the two times are too close to tell. A step of the clock
/// between them misleads both.
bool StartedAfter(const Identity& process, std::int64_t time_ns);
bool StartedBefore(const Identity& process, std::int64_t time_ns);
/// How long after `first` the other started.
std::chrono::duration<double> StartGap(const Identity& first, const Identity& other);
/// Itself, and the descendants that were started by main threads.
std::vector<pid_t> FamilyOf(pid_t pid);
/// Nothing if it has gone, or is the superuser's init and we are the superuser. That is no application, and a sandbox
/// may hide it.
std::optional<uid_t> OwnerOf(pid_t pid);
/// With spaces in place of the NULs that end the arguments.
std::string AsCommandLine(std::string arguments);
/// Empty if it cannot be read.
std::string CommandLineOf(pid_t pid);
/// The ways in which we may reach a path that /proc gives for a descriptor, through its process and that one's
/// ancestors. A way through a process ends with it, so the oldest come first.
std::vector<std::string> WaysTo(const std::string& path, std::span<const pid_t> oldest_first);
/// Whether the process has a shard open for writing. Nothing where /proc does not say.
std::optional<bool> Holds(const Identity& process, const FileId& shard);
/// Whether the shard was empty when the process opened it. The client opens to append, which leaves a trace of that.
bool FoundEmpty(pid_t pid, const FileId& shard);
/// Opens for reading a shard that the process writes, even one that has no name. Empty if there is no way to it.
UniqueFd OpenShardOf(const Identity& process, const FileId& shard);
/// Whether it has our name, so is likely to be the exporter, of whatever version.
bool RunsOurProgram(pid_t pid);
/// Whether the process has this directory open, by its `OpenDirectoryId`. It touches every file that the process has.
bool HoldsDirectory(pid_t pid, const FileId& directory);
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
void CountDescriptors(pid_t pid, Usage& usage);
Usage OwnUsage();

// What this process may use.

/// Raises it as far as the hard limit allows, for as long as this lives.
class RaisedDescriptorLimit {
 public:
  RaisedDescriptorLimit();
  ~RaisedDescriptorLimit();
  RaisedDescriptorLimit(const RaisedDescriptorLimit&) = delete;
  RaisedDescriptorLimit& operator=(const RaisedDescriptorLimit&) = delete;

 private:
  rlimit before_{};
};

/// Old seccomp filters, as in Docker before 20.10.10, refuse `clone3` in a way that the C library takes as final. This
/// has it fall back on `clone`. There, the process and its children can gain no privileges afterwards.
void AllowThreads();

std::size_t DescriptorLimit();
/// On its address space or its data, whichever is lower.
std::size_t AddressLimit();
/// The lowest of the machine's memory and the limits of its cgroups. The arguments are for tests.
std::size_t ResidentLimit(const std::string& memberships = "/proc/self/cgroup",
                          const std::string& mounts = "/sys/fs/cgroup");

}  // namespace multiproc::host
