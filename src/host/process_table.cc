#include "multiproc/host/process_table.h"

namespace multiproc::host {

bool IsMaster(const Process& parent, const Process& child, std::span<const FileId> directories) {
  using enum Process::Origin;
  if (!parent.python) return false;
  const Python& python = *parent.python;
  if (python.names_directory() && std::ranges::count(directories, python.directory) == 0) return false;
  if (child.origin == kFork) return child.identity.image == parent.identity.image;
  return child.origin == kMultiprocessing ||
         (python.has_client && (child.origin == kRetitled || python.names_directory()));
}

ProcessTable::ProcessTable(std::vector<Process> found) {
  for (Process& process : found) processes.emplace(process.identity.pid, std::move(process));
  for (const auto& [pid, process] : processes) {
    if (process.is_zombie) continue;
    const Identity& identity = process.identity;
    const Process* parent = ParentOf(process);
    if (parent != nullptr) children_.emplace(parent->identity.pid, &process);
    for (const HeldShard& shard : process.shards) holders[shard.file].push_back({process, shard});
    if (process.is_hidden && process.owner) hidden_owners.insert(*process.owner);
    if (process.python && (process.shards.empty() || !std::ranges::all_of(process.shards, &HeldShard::untouched)))
      pythons.push_back(&process);

    auto& [oldest, at_work] = lineages.try_emplace(identity.image, Lineage{identity}).first->second;
    if (std::pair(identity.forked, identity.start_ticks) < std::pair(oldest.forked, oldest.start_ticks))
      oldest = identity;
    at_work =
        at_work || process.Any(&HeldShard::is_own) || (parent != nullptr && parent->identity.image == identity.image);
  }
}

const Process* ProcessTable::Find(const Identity& process) const {
  const auto found = processes.find(process.pid);
  return found != processes.end() && found->second.identity == process ? &found->second : nullptr;
}

const Process* ProcessTable::ParentOf(const Process& process) const {
  // The parent may have ended during the walk, and left its pid to a younger process.
  const auto parent = processes.find(process.identity.parent);
  const bool is_its = parent != processes.end() && &parent->second != &process &&
                      parent->second.identity.start_ticks <= process.identity.start_ticks;
  return is_its ? &parent->second : nullptr;
}

std::vector<const Process*> ProcessTable::AncestorsOf(const Identity& process) const {
  constexpr std::size_t kMostAncestors = 64;
  std::vector<const Process*> ancestors;
  const Process* found = Find(process);
  for (const Process* next = found != nullptr ? ParentOf(*found) : nullptr;
       next != nullptr && ancestors.size() < kMostAncestors; next = ParentOf(*next))
    ancestors.push_back(next);
  return ancestors;
}

std::vector<const Process*> ProcessTable::ChildrenOf(const Process& process) const {
  std::vector<const Process*> children;
  for (auto [child, end] = children_.equal_range(process.identity.pid); child != end; ++child)
    children.push_back(child->second);
  return children;
}

bool ProcessTable::DescendsFrom(const Identity& process, pid_t ancestor) const {
  return std::ranges::any_of(AncestorsOf(process), [&](const Process* one) { return one->identity.pid == ancestor; });
}

std::span<const ProcessTable::Holder> ProcessTable::HoldersOf(const FileId& file) const {
  const auto found = holders.find(file);
  return found == holders.end() ? std::span<const Holder>() : found->second;
}

}  // namespace multiproc::host
