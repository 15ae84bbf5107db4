#include "multiproc/process/host_scan.h"

#include <unistd.h>

#include <algorithm>

#include "proc_files.h"

namespace multiproc::process {
namespace {

enum class Holding : std::uint8_t {
  kOther,
  kItsOwn,
  kOnlyItsParents,  ///< It got all its shards by a fork, and has used none.
};

bool IsNamedFor(const OpenShard& shard, const std::vector<pid_t>& pids) {
  return shard.id && std::ranges::count(pids, *shard.id) > 0;
}

HostScan::Holder HolderOf(const Identity& process, const std::vector<pid_t>& pids, const OpenShard& shard) {
  return {.process = process,
          .pids = pids,
          .path = shard.path,
          .file_owner = shard.file.owner,
          .writes = !process.forked || IsNamedFor(shard, pids),
          .deleted = shard.file.links == 0};
}

/// By inode, whether the process has left a mapped shard untouched.
using Untouched = std::map<std::uint64_t, std::optional<bool>>;

Untouched FindUntouched(pid_t pid) {
  Untouched untouched;
  if (const auto mapped = MappedShards(pid)) {
    for (const MappedShard& shard : *mapped) {
      std::optional<bool>& so_far = untouched.try_emplace(shard.inode, true).first->second;
      if (so_far == true) so_far = IsUntouched(pid, shard);
    }
  }
  return untouched;
}

/// Finds the forks that write in a shard which is shared or deleted.
void FindWritingForks(HostScan& scan) {
  std::map<pid_t, Untouched> untouched;
  for (auto& [file, holders] : scan.holders) {
    for (HostScan::Holder& holder : holders) {
      if (holder.writes || holder.untouched || (holders.size() < 2 && !holder.deleted)) continue;
      const auto [known, is_new] = untouched.try_emplace(holder.process.pid);
      if (is_new) known->second = FindUntouched(holder.process.pid);
      holder.writes = known->second[file.inode] == false;
    }
  }
}

Holding AddHolder(const Identity& process, std::span<const OpenShard> shards, HostScan& scan) {
  if (shards.empty()) return Holding::kOther;
  const std::vector<pid_t> pids = NamespacePids(process.pid);
  const auto is_own = [&](const OpenShard& shard) { return IsNamedFor(shard, pids); };
  const auto may_be_parents = [&](const OpenShard& shard) { return process.forked && shard.id && !is_own(shard); };
  Untouched untouched = std::ranges::any_of(shards, may_be_parents) ? FindUntouched(process.pid) : Untouched();
  bool idle = true;
  for (const OpenShard& shard : shards) {
    HostScan::Holder& holder = scan.holders[shard.file.id].emplace_back(HolderOf(process, pids, shard));
    holder.untouched = may_be_parents(shard) && untouched[shard.file.id.inode] == true;
    idle = idle && holder.untouched;
  }
  if (std::ranges::any_of(shards, is_own)) return Holding::kItsOwn;
  return idle ? Holding::kOnlyItsParents : Holding::kOther;
}

void AddProcess(const Identity& process, HostScan& scan) {
  const auto [lineage, is_new] = scan.lineages.try_emplace(process.image);
  Identity& oldest = lineage->second.oldest;
  if (is_new || std::pair(process.forked, process.start_ticks) < std::pair(oldest.forked, oldest.start_ticks))
    oldest = process;

  std::vector<OpenShard> shards;
  const Status listed = ForEachWrittenShard(process.pid, [&](const OpenShard& shard) {
    shards.push_back(shard);
    return true;
  });
  if (!listed && listed.error().cause != Cause::kNotFound) {
    scan.complete = false;
    if (const auto owner = OwnerOf(process.pid)) scan.hidden_owners.insert(*owner);
    return;
  }
  const Holding holding = AddHolder(process, shards, scan);
  if (holding == Holding::kOnlyItsParents) return;
  if (holding == Holding::kItsOwn) lineage->second.at_work = true;
  if (const auto interpreter = FindInterpreter(process, holding == Holding::kItsOwn))
    scan.interpreters.push_back(*interpreter);
}

/// In a container that was made for the exporter, that is the first process, or the first after an init. A fork of it
/// in that place is the supervisor that `run` leaves beside a server.
bool IsAlone(std::vector<pid_t> pids) {
  std::ranges::sort(pids);
  if (pids.empty() || pids.front() != 1) return true;
  const auto program = Stat(ProcPath(::getpid()) + "/exe");
  pids.resize(std::min<std::size_t>(pids.size(), 2));
  return std::ranges::any_of(pids, [&](pid_t pid) {
    const auto other = Stat(ProcPath(pid) + "/exe");
    const auto process = Find(pid);
    return program && other && other->id == program->id && process && !process->forked;
  });
}

}  // namespace

std::span<const HostScan::Holder> HostScan::HoldersOf(const FileId& file) const {
  const auto found = holders.find(file);
  return found == holders.end() ? std::span<const Holder>() : found->second;
}

HostScan ScanHost() {
  const std::vector<pid_t> pids = ListIds("/proc");
  const bool sees_all = !pids.empty() && SeesAllProcesses();
  HostScan scan{.alone = !sees_all && IsAlone(pids), .complete = sees_all};
  std::map<pid_t, TaskStatus> tasks;
  for (const pid_t pid : pids) {
    const auto task = ReadTask(ProcPath(pid));
    if (!task && task.error().cause != Cause::kNotFound) scan.complete = false;
    if (!task || task->kernel_thread || task->is_zombie()) continue;
    tasks.emplace(pid, *task);
    if (task->forked) scan.forks.emplace(task->parent, pid);
    AddProcess(task->IdentityOf(pid), scan);
  }
  for (const auto& [pid, task] : tasks) {
    const auto parent = tasks.find(task.parent);
    if (parent != tasks.end() && parent->second.stack_start == task.stack_start)
      scan.lineages[task.stack_start].at_work = true;
  }
  FindWritingForks(scan);
  return scan;
}

HostScan ScanHolders() {
  HostScan scan;
  for (const pid_t pid : ListIds("/proc")) {
    std::optional<Identity> process;
    std::vector<pid_t> pids;
    std::ignore = ForEachWrittenShard(pid, [&](const OpenShard& shard) {
      if (!process) std::tie(process, pids) = std::pair(Find(pid), NamespacePids(pid));
      if (process) scan.holders[shard.file.id].push_back(HolderOf(*process, pids, shard));
      return process.has_value();
    });
  }
  FindWritingForks(scan);
  return scan;
}

}  // namespace multiproc::process
