#include "multiproc/host/openers.h"

#include <thread>

#include "multiproc/base/clock.h"
#include "proc_files.h"

namespace multiproc::host {
namespace {

using namespace std::chrono_literals;

constexpr auto kWaitForHiddenThreads = 2s;
constexpr auto kPatience = 20s;
/// User and system time are each rounded down, so this means at least one whole tick.
constexpr std::uint64_t kEnoughTicks = 3;

bool MayBeInOpen(const TaskStatus& task) { return !task.kernel_thread && (task.state == 'R' || task.state == 'D'); }

bool HasGone(const Error& error) { return error.cause == Cause::kNotFound; }

}  // namespace

Status AwaitQuiescence(const std::stop_token& stop) {
  const auto start = Clock::now();
  const std::vector<pid_t> pids = ListIds("/proc");
  bool sees_all = !pids.empty() && SeesAllProcesses();
  std::map<std::string, std::uint64_t> busy;
  for (const pid_t pid : pids) {
    if (pid == ::getpid()) continue;
    const std::string tasks = ProcPath(pid) + "/task/";
    const auto entries = ListDirectory(tasks);
    if (!entries) {
      sees_all = sees_all && HasGone(entries.error());
      continue;
    }
    for (const DirectoryEntry& entry : *entries) {
      const auto task = ReadTask(tasks + entry.name);
      sees_all = sees_all && (task || HasGone(task.error()));
      if (task && MayBeInOpen(*task)) busy.emplace(tasks + entry.name, task->cpu_ticks);
    }
  }
  while (!busy.empty() || (!sees_all && Clock::now() - start < kWaitForHiddenThreads)) {
    if (stop.stop_requested()) return Error{"interrupted"};
    if (!busy.empty() && Clock::now() - start > kPatience) {
      return Error{"the thread " + busy.begin()->first + " is stuck in the kernel, and could be opening a shard"};
    }
    std::this_thread::sleep_for(2ms);
    std::erase_if(busy, [](const auto& thread) {
      const auto task = ReadTask(thread.first);
      return task ? !MayBeInOpen(*task) || task->cpu_ticks >= thread.second + kEnoughTicks : HasGone(task.error());
    });
  }
  return {};
}

MappingScan::MappingScan() {
  for (const pid_t pid : ListIds("/proc")) {
    const auto shards = MappedShards(pid);
    if (!shards) {
      const auto owner = OwnerOf(pid);
      if (!owner) continue;
      for (const pid_t known_as : NamespacePids(pid)) unseen_[*owner].insert(known_as);
      continue;
    }
    for (const MappedShard& shard : *shards) {
      inodes_.insert(shard.inode);
      names_.insert(shard.name);
    }
  }
}

bool MappingScan::MayBeMapped(const FileStatus& file, const std::string& name, std::optional<pid_t> pid) const {
  const auto unseen = unseen_.find(file.owner);
  return inodes_.contains(file.id.inode) || names_.contains(name) ||
         (unseen != unseen_.end() && (!pid || unseen->second.contains(*pid)));
}

}  // namespace multiproc::host
