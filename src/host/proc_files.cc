#include "proc_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include <climits>

#include "multiproc/base/text.h"

namespace multiproc::host {
namespace {

/// A file that was moved by link and unlink shows as deleted, under the name that it was opened by.
bool MayBeShard(std::string_view target) { return target.ends_with(".db") || target.ends_with(".db (deleted)"); }

std::optional<pid_t> IdIn(std::string_view path) {
  const std::string_view stem = path.substr(0, path.rfind(".db"));
  return ParseIndex(stem.substr(stem.rfind('_') + 1));
}

}  // namespace

std::string ProcPath(pid_t pid) { return "/proc/" + std::to_string(pid); }

double TicksToSeconds(std::uint64_t ticks) {
  return static_cast<double>(ticks) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

Result<TaskStatus> ReadTask(const std::string& directory) {
  const auto text = ReadFile(directory + "/stat");
  if (!text) return text.error();
  // The command, in brackets, may hold anything. Field 3 follows it.
  const auto fields = Split(Trim(std::string_view(*text).substr(text->rfind(')') + 1)), ' ');
  if (fields.size() < 22 || fields[0].empty()) return Error{directory + "/stat is incomplete", Cause::kNotFound};
  const auto field = [&](std::size_t number) {
    return number - 3 < fields.size() ? ParseNumber<std::uint64_t>(fields[number - 3]).value_or(0) : 0;
  };
  constexpr std::uint64_t kKernelThreadFlag = 0x00200000;
  constexpr std::uint64_t kForkedFlag = 0x00000040;
  const std::string_view name = std::string_view(*text).substr(0, text->rfind(')')).substr(text->find('(') + 1);
  return TaskStatus{.state = fields[0][0],
                    .kernel_thread = (field(9) & kKernelThreadFlag) != 0,
                    .forked = (field(9) & kForkedFlag) != 0,
                    .is_supervisor = name == kSupervisorName,
                    .parent = static_cast<pid_t>(field(4)),
                    .cpu_ticks = field(14) + field(15),
                    .reaped_cpu_ticks = field(16) + field(17),
                    .page_faults = field(10) + field(12),
                    .threads = field(20),
                    .start_ticks = field(22),
                    .virtual_bytes = field(23),
                    .resident_bytes = field(24) * ::sysconf(_SC_PAGESIZE),
                    .stack_start = field(28),
                    .command_hash = std::hash<std::string_view>()(name) + (field(49) - field(48))};
}

std::string ReadArguments(pid_t pid) {
  auto arguments = ReadFile(ProcPath(pid) + "/cmdline", std::size_t{8} << 20);
  return arguments ? std::move(*arguments) : "";
}

std::vector<pid_t> ListIds(const std::string& directory) {
  std::vector<pid_t> ids;
  if (const auto entries = ListDirectory(directory)) {
    for (const DirectoryEntry& entry : *entries) {
      if (const auto id = ParseIndex(entry.name)) ids.push_back(*id);
    }
  }
  return ids;
}

std::vector<pid_t> NamespacePids(pid_t pid) {
  std::vector<pid_t> pids = {pid};
  const auto status = ReadFile(ProcPath(pid) + "/status");
  if (!status) return pids;
  for (const std::string_view line : Split(*status, '\n')) {
    if (!line.starts_with("NSpid:")) continue;
    for (const std::string_view word : Split(line, '\t')) {
      if (const auto inner = ParseIndex(word)) pids.push_back(*inner);
    }
  }
  return pids;
}

Status ForEachDescriptor(pid_t pid, const DescriptorVisitor& visit) {
  const auto directory = OpenDirectory(ProcPath(pid) + "/fd");
  if (!directory) return directory.error();
  const auto descriptors = ListDirectory(*directory);
  if (!descriptors) return descriptors.error();
  std::array<char, PATH_MAX> target;
  for (const auto& [name, inode] : *descriptors) {
    const ssize_t length = ::readlinkat(directory->get(), name.c_str(), target.data(), target.size());
    if (length < 0 && errno != ENOENT) return SystemError(ProcPath(pid) + "/fd");
    if (length >= 0 && !visit(directory->get(), name, std::string_view(target.data(), length))) break;
  }
  return {};
}

Status ForEachWrittenShard(pid_t pid, const std::function<bool(const OpenShard&)>& visit) {
  return ForEachDescriptor(pid, [&](int folder, const std::string& name, std::string_view path) {
    // Going by name first keeps us from touching files on a mount that may hang.
    if (!MayBeShard(path)) return true;
    const auto link = StatLink(name, folder);
    if (!link || (link->mode & S_IWUSR) == 0) return true;  // The link's mode is the descriptor's.
    const auto file = Stat(name, folder);
    return !file || visit({*file, name, std::string(path), IdIn(path)});
  });
}

Result<std::string> ReadMaps(pid_t pid) { return ReadFile(ProcPath(pid) + "/maps", std::size_t{64} << 20); }

Result<std::vector<MappedShard>> MappedShards(pid_t pid) {
  const auto text = ReadMaps(pid);
  if (!text) return text.error();
  std::vector<MappedShard> shards;
  for (const std::string_view line : Split(*text, '\n')) {
    if (!MayBeShard(line)) continue;
    const auto fields = Split(line, ' ');  // Addresses, permissions, offset, device, inode, path.
    if (fields.size() < 6 || !GlobMatches("?w?s", std::string(fields[1]))) continue;
    MappedShard shard{std::string(line.substr(line.rfind('/') + 1)), ParseNumber<std::uint64_t>(fields[4]).value_or(0)};
    const char* dash = std::from_chars(line.begin(), line.end(), shard.start, 16).ptr;
    std::from_chars(dash + 1, line.end(), shard.end, 16);
    shards.push_back(std::move(shard));
  }
  return shards;
}

std::optional<bool> IsUntouched(pid_t pid, const MappedShard& shard) {
  constexpr std::uint64_t kPresentOrSwapped = std::uint64_t{3} << 62;
  constexpr std::uint64_t kMostPages = 4096;
  const std::uint64_t page_size = ::sysconf(_SC_PAGESIZE);
  std::vector<std::uint64_t> pages(std::min((shard.end - shard.start) / page_size, kMostPages));
  const auto map = OpenEntry(AT_FDCWD, ProcPath(pid) + "/pagemap");
  const std::size_t bytes = pages.size() * sizeof pages[0];
  const auto offset = static_cast<off_t>(shard.start / page_size * sizeof pages[0]);
  if (!map || std::cmp_not_equal(::pread(map->get(), pages.data(), bytes, offset), bytes)) return std::nullopt;
  return std::ranges::none_of(pages, [](std::uint64_t page) { return (page & kPresentOrSwapped) != 0; });
}

std::optional<uid_t> OwnerOf(pid_t pid) {
  const auto process = Stat(ProcPath(pid));
  if (!process || (pid == 1 && process->owner == 0 && ::geteuid() == 0)) return std::nullopt;
  return process->owner;
}

bool SeesAllProcesses() {
  // Only the initial pid namespace has kernel threads, and hidepid hides them.
  const auto kthreadd = ReadTask(ProcPath(2));
  return kthreadd && kthreadd->kernel_thread;
}

}  // namespace multiproc::host
