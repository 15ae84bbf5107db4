#include "multiproc/process/process.h"

#include <algorithm>
#include <ctime>

#include "multiproc/process/resources.h"
#include "proc_files.h"

namespace multiproc::process {
namespace {

/// A leader whose other threads run on also shows as a zombie.
bool IsZombie(const TaskStatus& task) { return (task.state == 'Z' || task.state == 'X') && task.threads <= 1; }

}  // namespace

std::optional<Identity> Find(pid_t pid) {
  const auto task = ReadTask(ProcPath(pid));
  if (!task || IsZombie(*task)) return std::nullopt;
  return Identity{pid, task->start_ticks};
}

bool HasEnded(const Identity& process) {
  const auto task = ReadTask(ProcPath(process.pid));
  if (!task) return task.error().cause == Cause::kNotFound;
  return IsZombie(*task) || task->start_ticks != process.start_ticks;
}

std::int64_t StartTime(const Identity& process) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  timespec uptime{};
  ::clock_gettime(CLOCK_BOOTTIME, &uptime);
  const std::int64_t boot = WallNanoseconds() - (uptime.tv_sec * kSecond) - uptime.tv_nsec;
  return boot + (static_cast<std::int64_t>(process.start_ticks) * (kSecond / ::sysconf(_SC_CLK_TCK)));
}

std::optional<bool> Holds(pid_t pid, const FileId& shard) {
  bool found = false;
  const Status listed = ForEachWrittenShard(pid, [&](const FileId& held) {
    found = held == shard;
    return !found;
  });
  return listed ? std::optional(found) : std::nullopt;
}

bool Maps(pid_t pid, std::uint64_t inode) {
  const auto shards = MappedShards(pid);
  return shards && std::ranges::count(*shards, inode, &DirectoryEntry::inode) > 0;
}

Usage OwnUsage() {
  Usage usage{.cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
              .open_descriptors = ListIds("/proc/self/fd").size(),
              .descriptor_limit = DescriptorLimit()};
  if (const auto task = ReadTask("/proc/self")) {
    usage.resident_bytes = task->resident_pages * ::sysconf(_SC_PAGESIZE);
    usage.virtual_bytes = task->virtual_bytes;
  }
  return usage;
}

}  // namespace multiproc::process
