#include "multiproc/host/process.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <filesystem>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "proc_files.h"

namespace multiproc::host {
namespace {

/// File and process times are both coarse.
constexpr std::int64_t kSlackNs = 20'000'000;

/// The rest of the first line of a file that starts with `prefix`.
std::optional<std::string> LineAfter(const std::string& path, std::string_view prefix) {
  const auto text = ReadFile(path);
  if (!text) return std::nullopt;
  for (const std::string_view line : Split(*text, '\n')) {
    if (line.starts_with(prefix)) return std::string(Trim(line.substr(prefix.size())));
  }
  return std::nullopt;
}

/// Under version 2 of cgroups, a frozen process shows as merely asleep.
bool IsInFrozenGroup(pid_t pid) {
  const auto group = LineAfter(ProcPath(pid) + "/cgroup", "0::");
  const auto says_frozen = [&](const char* mount) {
    return LineAfter(mount + *group + "/cgroup.events", "frozen") == "1";
  };
  return group && (says_frozen("/sys/fs/cgroup") || says_frozen("/sys/fs/cgroup/unified"));
}

/// Nothing where /proc does not say.
std::optional<bool> AnyWrittenShard(pid_t pid, const std::function<bool(const OpenShard&)>& test) {
  bool found = false;
  const Status listed = ForEachWrittenShard(pid, [&](const OpenShard& shard) {
    found = test(shard);
    return !found;
  });
  return listed ? std::optional(found) : std::nullopt;
}

std::size_t SoftLimit(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

}  // namespace

std::optional<Identity> Find(pid_t pid) {
  const auto task = ReadTask(ProcPath(pid));
  if (!task || task->is_zombie()) return std::nullopt;
  return task->IdentityOf(pid);
}

bool HasEnded(const Identity& process) {
  const auto task = ReadTask(ProcPath(process.pid));
  if (!task) return task.error().cause == Cause::kNotFound;
  return task->is_zombie() || task->start_ticks != process.start_ticks;
}

bool IsHalted(const Identity& process) {
  const auto task = ReadTask(ProcPath(process.pid));
  if (!task || task->start_ticks != process.start_ticks) return false;
  return task->state == 'T' || task->state == 't' || task->state == 'D' || IsInFrozenGroup(process.pid);
}

std::int64_t StartTime(const Identity& process) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  timespec uptime{};
  ::clock_gettime(CLOCK_BOOTTIME, &uptime);
  const std::int64_t boot = WallNanoseconds() - (uptime.tv_sec * kSecond) - uptime.tv_nsec;
  return boot + (static_cast<std::int64_t>(process.start_ticks) * (kSecond / ::sysconf(_SC_CLK_TCK)));
}

bool StartedAfter(const Identity& process, std::int64_t time_ns) { return StartTime(process) > time_ns + kSlackNs; }

bool StartedBefore(const Identity& process, std::int64_t time_ns) { return StartTime(process) < time_ns - kSlackNs; }

std::chrono::duration<double> StartGap(const Identity& first, const Identity& other) {
  return std::chrono::duration<double>(TicksToSeconds(other.start_ticks) - TicksToSeconds(first.start_ticks));
}

std::vector<pid_t> FamilyOf(pid_t pid) {
  constexpr std::size_t kMostProcesses = 4096;
  std::vector<pid_t> family = {pid};
  for (std::size_t i = 0; i < family.size() && i < kMostProcesses; ++i) {
    const auto children = ReadFile(fmt::format("/proc/{0}/task/{0}/children", family[i]));
    if (!children) continue;
    for (const std::string_view word : Split(*children, ' ')) {
      if (const auto child = ParseIndex(word)) family.push_back(*child);
    }
  }
  return family;
}

std::string AsCommandLine(std::string arguments) {
  std::ranges::replace(arguments, '\0', ' ');
  return std::string(Trim(arguments));
}

std::string CommandLineOf(pid_t pid) { return AsCommandLine(ReadArguments(pid)); }

std::vector<std::string> WaysTo(const std::string& path, std::span<const pid_t> oldest_first) {
  std::vector<std::string> ways = {path};
  for (const pid_t process : oldest_first) {
    const std::string link = ProcPath(process) + "/root";
    std::error_code unreadable;
    std::string root = std::filesystem::read_symlink(link, unreadable);
    if (root == "/") root.clear();
    if (!unreadable && path.starts_with(root + '/')) ways.push_back(link + path.substr(root.size()));
  }
  return ways;
}

std::optional<bool> Holds(const Identity& process, const FileId& shard) {
  if (HasEnded(process)) return false;
  return AnyWrittenShard(process.pid, [&](const OpenShard& held) { return held.file.id == shard; });
}

bool FoundEmpty(pid_t pid, const FileId& shard) {
  const auto appends_at_start = [&](const OpenShard& held) {
    if (held.file.id != shard) return false;
    const std::string path = fmt::format("{}/fdinfo/{}", ProcPath(pid), held.descriptor);
    const auto flags = std::strtoul(LineAfter(path, "flags:").value_or("").c_str(), nullptr, 8);
    return (flags & O_APPEND) != 0 && LineAfter(path, "pos:") == "0";
  };
  return AnyWrittenShard(pid, appends_at_start).value_or(false);
}

UniqueFd OpenShardOf(const Identity& process, const FileId& shard) {
  UniqueFd file;
  std::ignore = ForEachWrittenShard(process.pid, [&](const OpenShard& held) {
    if (held.file.id != shard) return true;
    const std::string path = fmt::format("{}/fd/{}", ProcPath(process.pid), held.descriptor);
    file = UniqueFd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    return false;
  });
  const auto status = file ? Stat(file) : Error{};
  return status && status->id == shard ? std::move(file) : UniqueFd();
}

bool RunsOurProgram(pid_t pid) {
  const auto ours = LineAfter("/proc/self/comm", "");
  return ours && LineAfter(ProcPath(pid) + "/comm", "") == ours;
}

bool HoldsDirectory(pid_t pid, const FileId& directory) {
  bool holds = false;
  std::ignore = ForEachDescriptor(pid, [&](int folder, const std::string& name, std::string_view /*target*/) {
    const auto file = Stat(name, folder);
    holds = file && OpenDirectoryId(file->id) == directory;
    return !holds;
  });
  return holds;
}

bool Maps(pid_t pid, std::uint64_t inode) {
  const auto shards = MappedShards(pid);
  return shards && std::ranges::count(*shards, inode, &MappedShard::inode) > 0;
}

void CountDescriptors(pid_t pid, Usage& usage) {
  const std::string limits = LineAfter(ProcPath(pid) + "/limits", "Max open files").value_or("");
  usage.descriptor_limit = ParseNumber<std::uint64_t>(std::string_view(limits).substr(0, limits.find(' '))).value_or(0);
  usage.open_descriptors = ListIds(ProcPath(pid) + "/fd").size();
}

Usage OwnUsage() {
  Usage usage{.cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
              .open_descriptors = ListIds("/proc/self/fd").size(),
              .descriptor_limit = DescriptorLimit()};
  if (const auto task = ReadTask("/proc/self")) {
    usage.resident_bytes = task->resident_bytes;
    usage.virtual_bytes = task->virtual_bytes;
  }
  return usage;
}

RaisedDescriptorLimit::RaisedDescriptorLimit() {
  ::getrlimit(RLIMIT_NOFILE, &before_);
  const rlimit raised{.rlim_cur = before_.rlim_max, .rlim_max = before_.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

RaisedDescriptorLimit::~RaisedDescriptorLimit() { ::setrlimit(RLIMIT_NOFILE, &before_); }

void AllowThreads() {
  if (::syscall(SYS_clone3, nullptr, 0) == 0 || errno != EPERM) return;
  // Of two filters that give an error, the later one's counts.
  auto steps = std::to_array<sock_filter>({{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                           {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_clone3},
                                           {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | ENOSYS},
                                           {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}});
  const sock_fprog filter{steps.size(), steps.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

std::size_t DescriptorLimit() { return SoftLimit(RLIMIT_NOFILE); }

std::size_t AddressLimit() { return std::min(SoftLimit(RLIMIT_AS), SoftLimit(RLIMIT_DATA)); }

std::size_t ResidentLimit(const std::string& memberships, const std::string& mounts) {
  std::size_t lowest = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  const auto text = ReadFile(memberships);
  if (!text) return lowest;
  for (const std::string_view line : Split(*text, '\n')) {
    const std::size_t path_start = line.find('/');
    if (path_start == std::string_view::npos) continue;
    const bool unified = line.starts_with("0::");
    if (!unified && !line.substr(0, path_start).ends_with(":memory:")) continue;
    // In a container only the top of the path may exist, and it is then the container's own group.
    for (std::string path = std::string(line.substr(path_start)) + '/'; !path.empty();) {
      path.resize(path.rfind('/'));
      for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
        const auto value = ReadFile(fmt::format("{}{}{}/{}", mounts, unified ? "" : "/memory", path, name));
        if (value) lowest = std::min(lowest, ParseNumber<std::size_t>(Trim(*value)).value_or(SIZE_MAX));
      }
    }
  }
  return lowest;
}

}  // namespace multiproc::host
