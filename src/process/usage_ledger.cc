#include <algorithm>

#include "multiproc/process/usage_meter.h"

namespace multiproc::process {
namespace {

/// A process that writes for several ranks belongs to none of them.
RankId OnlyRankOf(const std::set<RankId>& ranks) {
  return ranks.size() - ranks.count(std::nullopt) == 1 ? *ranks.rbegin() : std::nullopt;
}

const Task* ParentOf(const Task& task, const Tasks& tasks) {
  const auto parent = tasks.find(task.parent);
  const bool is_its = parent != tasks.end() && parent->second.process.start_ticks <= task.process.start_ticks;
  return is_its ? &parent->second : nullptr;
}

}  // namespace

void GroupUsage::operator+=(const GroupUsage& other) {
  const auto lowest = [](auto a, auto b) { return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b); };
  processes += other.processes;
  sum.cpu_seconds += other.sum.cpu_seconds;
  sum.resident_bytes += other.sum.resident_bytes;
  sum.virtual_bytes += other.sum.virtual_bytes;
  sum.open_descriptors += other.sum.open_descriptors;
  sum.descriptor_limit = lowest(sum.descriptor_limit, other.sum.descriptor_limit);
  start_time = lowest(start_time, other.start_time);
  is_unseen = is_unseen || other.is_unseen;
}

void Writers::operator+=(const Writers& other) {
  for (const auto& [process, more] : other.ranks) ranks[process].insert(more.begin(), more.end());
  unseen.insert(other.unseen.begin(), other.unseen.end());
}

/// That of the nearest writer above it. An orphan stays where it was, and its descendants with it.
std::optional<RankId> UsageLedger::RankOf(const Task& task, const Writers& writers, const Tasks& tasks) const {
  constexpr int kMostAncestors = 64;
  std::optional<RankId> earlier;
  const Task* next = &task;
  for (int depth = 0; next != nullptr && depth < kMostAncestors; ++depth, next = ParentOf(*next, tasks)) {
    if (const auto writer = writers.ranks.find(next->process); writer != writers.ranks.end())
      return std::optional<RankId>(std::in_place, OnlyRankOf(writer->second));
    if (const auto member = accounts_.members.find(next->process); !earlier && member != accounts_.members.end())
      earlier.emplace(member->second.rank);
  }
  return earlier;
}

/// The time of one that has ended shows again in the ancestor that waited for it, and only what is new there counts.
void UsageLedger::SettleEnded(const Tasks& tasks) {
  const auto has_ended = [&](const auto& member) {
    const auto task = tasks.find(member.first.pid);
    return task == tasks.end() || task->second.process != member.first;
  };
  for (const auto& ended : accounts_.members) {
    if (!has_ended(ended)) continue;
    auto heir = accounts_.members.find(ended.first);
    for (std::size_t steps = 0; heir != accounts_.members.end() && has_ended(*heir) && steps < accounts_.members.size();
         ++steps)
      heir = accounts_.members.find(heir->second.parent.value_or(Identity()));
    if (heir != accounts_.members.end() && !has_ended(*heir))
      heir->second.reaped_seconds += ended.second.own_seconds + ended.second.reaped_seconds;
  }
  std::erase_if(accounts_.members, has_ended);
}

UsageByRank UsageLedger::Update(const Writers& writers, const Tasks& tasks,
                                const std::function<void(Task&)>& count_descriptors) {
  SettleEnded(tasks);
  std::erase_if(accounts_.parents, [&](const Identity& parent) { return !tasks.contains(parent.pid); });
  const std::set<Identity> parents = accounts_.parents;
  UsageByRank usage;
  for (auto [pid, task] : tasks) {
    const std::optional<RankId> rank = RankOf(task, writers, tasks);
    if (!rank) continue;
    // A master that starts to write has waited for workers that are counted already.
    const double counted = parents.contains(task.process) ? task.reaped_cpu_seconds : 0;
    Member& member = accounts_.members.try_emplace(task.process, Member{.reaped_seconds = counted}).first->second;
    member.rank = *rank;
    if (const Task* parent = ParentOf(task, tasks)) member.parent = *accounts_.parents.insert(parent->process).first;
    const auto take = [&](double& accounted, double now) {
      accounts_.seconds[*rank] += std::max(now - accounted, 0.0);
      accounted = std::max(accounted, now);
    };
    take(member.own_seconds, task.usage.cpu_seconds);
    take(member.reaped_seconds, task.reaped_cpu_seconds);
    if (task.usage.virtual_bytes == 0) continue;  // A zombie.
    count_descriptors(task);
    usage[*rank] += {.processes = 1, .sum = task.usage, .start_time = task.start_time};
  }
  for (const auto& [rank, seconds] : accounts_.seconds) usage[rank].sum.cpu_seconds = seconds;
  for (const RankId rank : writers.unseen) usage[rank].is_unseen = true;
  return usage;
}

}  // namespace multiproc::process
