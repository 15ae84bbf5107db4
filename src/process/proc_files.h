#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "multiproc/base/file.h"

/// The formats of the files under /proc.
namespace multiproc::process {

/// The fields of a `stat` file that we use. Times are in clock ticks.
struct TaskStatus {
  char state = '?';
  bool kernel_thread = false;
  std::uint64_t cpu_ticks = 0;
  std::uint64_t threads = 0;
  std::uint64_t start_ticks = 0;
  std::uint64_t virtual_bytes = 0;
  std::uint64_t resident_pages = 0;
};

std::string ProcPath(pid_t pid);
/// `directory` is such as `/proc/17` or `/proc/17/task/18`.
Result<TaskStatus> ReadTask(const std::string& directory);
/// The numeric entries of a directory under /proc.
std::vector<pid_t> ListIds(const std::string& directory);
/// Its pid in each namespace from ours inward.
std::vector<pid_t> NamespacePids(pid_t pid);
/// Calls `visit` for each `.db` file that the process has open for writing, until it returns false.
Status ForEachWrittenShard(pid_t pid, const std::function<bool(const FileId&)>& visit);
/// The `.db` files that the process has mapped for writing. On overlayfs, the device would be the upper layer's.
Result<std::vector<DirectoryEntry>> MappedShards(pid_t pid);
/// Whether /proc shows every process on the host.
bool SeesAllProcesses();

}  // namespace multiproc::process
