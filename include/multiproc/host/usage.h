#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "multiproc/base/clock.h"
#include "multiproc/base/labels.h"
#include "multiproc/host/process_table.h"

namespace multiproc::host {

/// What a group of processes uses.
struct GroupUsage {
  std::size_t processes = 0;
  Usage sum;               ///< Its CPU time includes that of those that have ended. Its limit is the lowest.
  double start_time = 0;   ///< Of the oldest, in Unix seconds.
  bool is_unseen = false;  ///< Some of its writers cannot be seen, so the rest is not all.
  Clock::time_point measured;

  void operator+=(const GroupUsage& other);
};

using UsageByRank = std::map<RankId, GroupUsage>;

/// The processes of a service, as its rosters have them.
struct ServiceProcesses {
  std::map<Identity, std::set<RankId>> ranks;
  std::set<RankId> unseen;  ///< The ranks that have others.

  bool operator==(const ServiceProcesses&) const = default;
};

/// Each rank's CPU time, and how much of each process's is in it.
struct CpuAccounts {
  struct Account {
    RankId rank;
    std::optional<Identity> parent;
    double own_seconds = 0;
    double reaped_seconds = 0;  ///< As much of `Process::reaped_cpu_seconds` as is accounted for.
  };

  std::map<RankId, double> seconds;
  std::map<Identity, Account> members;
  std::set<Identity> parents;  ///< Of members, past and present.
};

/// Gives each of a service's processes to one rank, and keeps each rank's CPU time. Safe from any thread.
class UsageLedger {
 public:
  /// `count_descriptors` completes the usage of a process that belongs to a rank.
  explicit UsageLedger(std::function<void(pid_t, Usage&)> count_descriptors = CountDescriptors)
      : count_descriptors_(std::move(count_descriptors)) {}

  /// Goes on from what an earlier daemon had counted.
  void Resume(CpuAccounts accounts);
  /// Each of these two brings `latest` up to date, once the other has been called too.
  void Follow(ServiceProcesses service);
  void Record(std::shared_ptr<const ProcessTable> table);

  /// `listener` is called after each update, on whichever thread made it.
  void OnUpdate(std::function<void()> listener);

  CpuAccounts accounts() const;
  /// Null at first.
  std::shared_ptr<const UsageByRank> latest() const;

 private:
  /// Nothing for a process that is not the service's.
  std::optional<RankId> RankOf(const Process& process) const;
  void SettleEnded();
  void Update();

  std::function<void(pid_t, Usage&)> count_descriptors_;
  mutable std::mutex mutex_;
  std::function<void()> listener_;
  std::optional<ServiceProcesses> service_;
  std::shared_ptr<const ProcessTable> table_;
  CpuAccounts accounts_;
  mutable std::mutex latest_mutex_;  ///< So that a scrape does not wait for an update.
  std::shared_ptr<const UsageByRank> latest_;
};

}  // namespace multiproc::host
