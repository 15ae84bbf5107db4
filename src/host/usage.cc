#include "multiproc/host/usage.h"

#include <algorithm>
#include <cmath>

#include "proc_files.h"

namespace multiproc::host {
namespace {

/// A process that works for several ranks belongs to none of them.
RankId OnlyRankOf(const std::set<RankId>& ranks) {
  return ranks.size() - ranks.count(std::nullopt) == 1 ? *ranks.rbegin() : std::nullopt;
}

/// In Unix seconds, and the same at each call, though the clock may be set.
double SteadyStartTime(const Identity& process) {
  static const double boot = std::round(static_cast<double>(StartTime({})) / 1e7) / 100;
  return boot + TicksToSeconds(process.start_ticks);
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
  measured = std::max(measured, other.measured);
}

void UsageLedger::Resume(CpuAccounts accounts) {
  const std::lock_guard lock(mutex_);
  accounts_ = std::move(accounts);
}

void UsageLedger::Follow(ServiceProcesses service) {
  const std::lock_guard lock(mutex_);
  if (service == service_) return;
  service_ = std::move(service);
  Update();
}

void UsageLedger::Record(std::shared_ptr<const ProcessTable> table) {
  const std::lock_guard lock(mutex_);
  table_ = std::move(table);
  Update();
}

void UsageLedger::OnUpdate(std::function<void()> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

CpuAccounts UsageLedger::accounts() const {
  const std::lock_guard lock(mutex_);
  return accounts_;
}

std::shared_ptr<const UsageByRank> UsageLedger::latest() const {
  const std::lock_guard lock(latest_mutex_);
  return latest_;
}

/// One that is newer than the rosters goes with its nearest ancestor. An orphan stays where it was.
std::optional<RankId> UsageLedger::RankOf(const Process& process) const {
  std::vector<const Process*> line = table_->AncestorsOf(process.identity);
  line.insert(line.begin(), &process);
  std::optional<RankId> earlier;
  for (const Process* one : line) {
    if (one->is_exporter) break;
    if (const auto listed = service_->ranks.find(one->identity); listed != service_->ranks.end())
      return std::optional<RankId>(std::in_place, OnlyRankOf(listed->second));
    if (const auto member = accounts_.members.find(one->identity); !earlier && member != accounts_.members.end())
      earlier.emplace(member->second.rank);
  }
  return earlier;
}

/// The time of one that has gone shows again in the ancestor that waited for it, and only what is new there counts.
void UsageLedger::SettleEnded() {
  auto& members = accounts_.members;
  const auto has_gone = [this](const auto& member) { return table_->Find(member.first) == nullptr; };
  for (const auto& gone : members) {
    if (!has_gone(gone)) continue;
    auto reaper = members.find(gone.first);
    for (std::size_t steps = 0; reaper != members.end() && has_gone(*reaper) && steps < members.size(); ++steps)
      reaper = members.find(reaper->second.parent.value_or(Identity()));
    if (reaper != members.end() && !has_gone(*reaper))
      reaper->second.reaped_seconds += gone.second.own_seconds + gone.second.reaped_seconds;
  }
  std::erase_if(members, has_gone);
  std::erase_if(accounts_.parents, [this](const Identity& parent) { return table_->Find(parent) == nullptr; });
}

void UsageLedger::Update() {
  if (!service_ || !table_) return;
  SettleEnded();
  const std::set<Identity> parents = accounts_.parents;
  UsageByRank usage;
  for (const auto& [pid, process] : table_->processes) {
    const std::optional<RankId> rank = RankOf(process);
    if (!rank) continue;
    // A master that has only now been found has waited for workers that are counted already.
    const double counted = parents.contains(process.identity) ? process.reaped_cpu_seconds : 0;
    CpuAccounts::Account& account =
        accounts_.members.try_emplace(process.identity, CpuAccounts::Account{.reaped_seconds = counted}).first->second;
    account.rank = *rank;
    if (const Process* parent = table_->ParentOf(process))
      account.parent = *accounts_.parents.insert(parent->identity).first;
    const auto take = [&](double& accounted, double now) {
      accounts_.seconds[*rank] += std::max(now - accounted, 0.0);
      accounted = std::max(accounted, now);
    };
    take(account.own_seconds, process.usage.cpu_seconds);
    take(account.reaped_seconds, process.reaped_cpu_seconds);
    if (process.is_zombie) continue;
    GroupUsage own{.processes = 1, .sum = process.usage, .start_time = SteadyStartTime(process.identity)};
    count_descriptors_(pid, own.sum);
    usage[*rank] += own;
  }
  for (const auto& [rank, seconds] : accounts_.seconds) usage[rank].sum.cpu_seconds = seconds;
  for (const RankId rank : service_->unseen) usage[rank].is_unseen = true;
  for (auto& [rank, group] : usage) group.measured = table_->read_at;
  if (listener_) listener_();
  const std::lock_guard lock(latest_mutex_);
  latest_ = std::make_shared<const UsageByRank>(std::move(usage));
}

}  // namespace multiproc::host
