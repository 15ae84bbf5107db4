#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "multiproc/host/process.h"

/// The formats of the files under /proc.
namespace multiproc::host {

/// The fields of a `stat` file that we use. Times are in clock ticks.
struct TaskStatus {
  char state = '?';
  bool kernel_thread = false;
  bool forked = false;  ///< It has run no program since its fork.
  bool is_supervisor = false;
  pid_t parent = 0;
  std::uint64_t cpu_ticks = 0;
  std::uint64_t reaped_cpu_ticks = 0;  ///< Of the children that it has waited for.
  std::uint64_t page_faults = 0;
  std::uint64_t threads = 0;
  std::uint64_t start_ticks = 0;
  std::uint64_t virtual_bytes = 0;
  std::uint64_t resident_bytes = 0;
  std::uint64_t stack_start = 0;
  std::size_t command_hash = 0;  ///< Of its name and the length of its arguments.

  /// A leader whose other threads run on also shows as a zombie.
  bool is_zombie() const { return (state == 'Z' || state == 'X') && threads <= 1; }
  Identity IdentityOf(pid_t pid) const { return {pid, start_ticks, stack_start, command_hash, forked, parent}; }
};

/// A `.db` file that a process has open for writing.
struct OpenShard {
  FileStatus file;
  std::string descriptor;
  std::string path;         ///< As in `HeldShard`.
  std::optional<pid_t> id;  ///< The one in its name, if that is a number.
};

struct MappedShard {
  std::string name;
  std::uint64_t inode = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
};

std::string ProcPath(pid_t pid);
double TicksToSeconds(std::uint64_t ticks);
/// `directory` is such as `/proc/17` or `/proc/17/task/18`.
Result<TaskStatus> ReadTask(const std::string& directory);
/// Its arguments, each ended by a NUL. Empty if they cannot be read.
std::string ReadArguments(pid_t pid);
/// The numeric entries of a directory under /proc.
std::vector<pid_t> ListIds(const std::string& directory);
/// Its pid in each namespace from ours inward.
std::vector<pid_t> NamespacePids(pid_t pid);
/// Is given the process's `fd` folder, a name in it and where that leads. It returns whether to go on.
using DescriptorVisitor = std::function<bool(int folder, const std::string& name, std::string_view target)>;
Status ForEachDescriptor(pid_t pid, const DescriptorVisitor& visit);
/// Calls `visit` for each `.db` file that the process has open for writing, until it returns false.
Status ForEachWrittenShard(pid_t pid, const std::function<bool(const OpenShard&)>& visit);
Result<std::string> ReadMaps(pid_t pid);
/// The `.db` files that the process has mapped for writing. On overlayfs, the device would be the upper layer's.
Result<std::vector<MappedShard>> MappedShards(pid_t pid);
/// Whether the process has no page of the mapping in its page tables, which a fork does not copy. Nothing
/// where /proc does not say.
std::optional<bool> IsUntouched(pid_t pid, const MappedShard& shard);
/// Whether /proc shows every process on the host.
bool SeesAllProcesses();

}  // namespace multiproc::host
