// How a `ProcessTable` is read from /proc.

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include <fmt/core.h>

#include "multiproc/base/clock.h"
#include "multiproc/base/text.h"
#include "multiproc/host/process_table.h"
#include "proc_files.h"

namespace multiproc::host {
namespace {

/// From an environment, or from arguments such as gunicorn's `--env`.
std::string DirectoryIn(std::string_view words) {
  const std::vector<std::string_view> settings = Split(words, '\0');
  for (const std::string_view prefix : {"PROMETHEUS_MULTIPROC_DIR=", "prometheus_multiproc_dir="}) {
    for (std::string_view setting : settings) {
      if (setting.starts_with("--env=")) setting.remove_prefix(setting.find('=') + 1);
      if (setting.starts_with(prefix)) return std::string(setting.substr(prefix.size()));
    }
  }
  return {};
}

bool IsPython(std::string_view file) {
  return std::ranges::any_of(std::array{"python", "libpython", "pypy", "libpypy"},
                             [&](const char* name) { return file.starts_with(name); });
}

/// Returns whether the process has Python mapped.
bool ReadLibraries(pid_t pid, Python& python) {
  const auto maps = ReadMaps(pid);
  if (!maps) return false;
  bool is_python = false;
  for (const std::string_view line : Split(*maps, '\n')) {
    const std::string_view file = line.substr(line.rfind('/') + 1);
    is_python = is_python || IsPython(file);
    python.has_client = python.has_client || file.starts_with("mmap.cpython");
  }
  return is_python;
}

Process::Origin OriginOf(const Identity& process, std::string_view arguments) {
  using enum Process::Origin;
  std::vector<std::string_view> words = Split(arguments, '\0');
  std::erase(words, "");
  if (process.forked) return kFork;
  if (words.size() < 2) return kRetitled;
  return words.back() == "--multiprocessing-fork" ? kMultiprocessing : kProgram;
}

/// A shell that exports the variable is no Python.
void ReadProgram(Process& process) {
  const pid_t pid = process.identity.pid;
  const std::string arguments = ReadArguments(pid);
  process.origin = OriginOf(process.identity, arguments);
  const auto environment = ReadFile(ProcPath(pid) + "/environ", std::size_t{8} << 20);
  if (!environment) return;
  const std::string path = DirectoryIn(arguments + '\0' + *environment);
  Python python{.environment_erased = environment->find('=') == std::string::npos,
                .has_client = process.Any(&HeldShard::is_own)};
  if (!path.empty())
    python.directory_path = fmt::format("{}/{}/{}", ProcPath(pid), path[0] == '/' ? "root" : "cwd", path);
  // A large process's mappings are slow to list, so that comes last.
  const bool may_matter = python.names_directory() || python.environment_erased ||
                          IsPython(std::filesystem::path(LinkTarget(ProcPath(pid) + "/exe")).filename().native());
  if (may_matter && (python.has_client || ReadLibraries(pid, python))) process.python = std::move(python);
}

void ReadTitle(Process& process) {
  constexpr std::size_t kLongest = 32 << 10;
  const std::string arguments = ReadArguments(process.identity.pid).substr(0, kLongest);
  if (process.arguments.empty()) process.arguments = arguments;
  process.title = AsCommandLine(arguments);
}

/// By inode, whether the process has left a mapped shard untouched.
std::map<std::uint64_t, std::optional<bool>> FindUntouched(pid_t pid) {
  std::map<std::uint64_t, std::optional<bool>> untouched;
  if (const auto mapped = MappedShards(pid)) {
    for (const MappedShard& shard : *mapped) {
      std::optional<bool>& so_far = untouched.try_emplace(shard.inode, true).first->second;
      if (so_far == true) so_far = IsUntouched(pid, shard);
    }
  }
  return untouched;
}

void ReadShards(Process& process) {
  const pid_t pid = process.identity.pid;
  std::vector<OpenShard> open;
  const Status listed = ForEachWrittenShard(pid, [&](const OpenShard& shard) {
    open.push_back(shard);
    return true;
  });
  process.is_hidden = !listed && listed.error().cause != Cause::kNotFound;
  process.shards.clear();
  if (!listed || open.empty()) return;
  if (process.pids.empty()) process.pids = NamespacePids(pid);
  std::optional<std::map<std::uint64_t, std::optional<bool>>> untouched;
  for (const OpenShard& shard : open) {
    HeldShard& held = process.shards.emplace_back(HeldShard{shard.file.id, shard.path, shard.file.owner});
    held.is_own = shard.id && std::ranges::count(process.pids, *shard.id) > 0;
    held.writes = held.is_own || !process.identity.forked;
    held.deleted = shard.file.links == 0;
    if (held.writes) continue;
    if (!untouched) untouched = FindUntouched(pid);
    held.untouched = shard.id && (*untouched)[held.file.inode] == true;
    held.writes = (*untouched)[held.file.inode] == false;
  }
}

/// `before` is the same process in an earlier table, or null.
Process Describe(pid_t pid, const TaskStatus& task, const Process* before, bool thorough) {
  constexpr std::int64_t kLoadingNs = 10'000'000'000;
  const bool is_known = before != nullptr && before->identity.image == task.stack_start && !task.is_zombie();
  Process process = is_known ? *before : Process();
  process.identity = task.IdentityOf(pid);
  process.is_exporter = pid == ::getpid() || task.is_supervisor;
  process.is_zombie = task.is_zombie();
  process.usage = {TicksToSeconds(task.cpu_ticks), task.resident_bytes, task.virtual_bytes};
  process.reaped_cpu_seconds = TicksToSeconds(task.reaped_cpu_ticks);
  process.page_faults = task.page_faults;
  if (!process.is_zombie && (!is_known || task.command_hash != before->identity.command)) ReadTitle(process);
  // Some sandboxes count no faults.
  if (!process.is_zombie &&
      (thorough || !is_known || task.page_faults != before->page_faults || task.page_faults == 0)) {
    process.owner = OwnerOf(pid);
    ReadShards(process);
    // Reading a program takes a lock in it, so that is repeated only while there may be more to learn.
    const bool may_learn = process.python ? !process.python->has_client
                                          : thorough || !is_known || !process.shards.empty() ||
                                                StartedAfter(process.identity, WallNanoseconds() - kLoadingNs);
    if (may_learn && !process.is_hidden) ReadProgram(process);
  }
  if (process.python && process.python->names_directory()) {
    const auto directory = Stat(process.python->directory_path);
    process.python->directory = directory ? std::optional(OpenDirectoryId(directory->id)) : std::nullopt;
  }
  return process;
}

/// In a container that was made for the exporter, that is the first process, or the first after an init. A fork of it
/// in that place is the supervisor that `run` leaves beside a server.
bool IsAlone(const ProcessTable& table) {
  if (!table.processes.contains(1)) return true;
  const auto program = Stat(ProcPath(::getpid()) + "/exe");
  return std::ranges::any_of(table.processes | std::views::take(2), [&](const auto& one) {
    const auto other = Stat(ProcPath(one.first) + "/exe");
    return program && other && other->id == program->id && !one.second.identity.forked;
  });
}

}  // namespace

std::optional<Process> Inspect(pid_t pid) {
  const auto task = ReadTask(ProcPath(pid));
  return task && !task->is_zombie() ? std::optional(Describe(pid, *task, nullptr, true)) : std::nullopt;
}

ProcessTable ReadProcesses(const ProcessTable* previous, bool thorough) {
  const std::uint64_t as_of = thorough || previous == nullptr ? NextSerial() : previous->as_of;
  std::vector<Process> found;
  decltype(ProcessTable::kernel_threads) kernel_threads;
  const auto listing = ListDirectory("/proc");
  bool all_read = static_cast<bool>(listing);
  for (const auto& [name, inode] : listing ? std::span(*listing) : std::span<const DirectoryEntry>()) {
    const std::optional<pid_t> pid = ParseIndex(name);
    if (!pid) continue;
    if (!thorough && previous != nullptr && previous->kernel_threads.contains({*pid, inode})) {
      kernel_threads.emplace(*pid, inode);
      continue;
    }
    const auto task = ReadTask(ProcPath(*pid));
    if (!task && task.error().cause != Cause::kNotFound) all_read = false;
    // 1 is what /proc lists for an inode that it could not make.
    if (task && task->kernel_thread && inode != 1) kernel_threads.emplace(*pid, inode);
    if (!task || task->kernel_thread) continue;
    found.push_back(
        Describe(*pid, *task, previous != nullptr ? previous->Find(task->IdentityOf(*pid)) : nullptr, thorough));
    all_read = all_read && !found.back().is_hidden;
  }
  ProcessTable table(std::move(found));
  table.kernel_threads = std::move(kernel_threads);
  const bool sees_all = SeesAllProcesses();
  table.alone = !sees_all && IsAlone(table);
  table.complete = sees_all && all_read;
  table.as_of = as_of;
  return table;
}

}  // namespace multiproc::host
