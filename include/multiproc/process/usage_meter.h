#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "multiproc/base/clock.h"
#include "multiproc/model/rank.h"
#include "multiproc/process/process.h"

namespace multiproc::process {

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

/// The processes that write a service's shards.
struct Writers {
  std::map<Identity, std::set<RankId>> ranks;
  std::set<RankId> unseen;  ///< The ranks that have others.

  void operator+=(const Writers& other);
  bool operator==(const Writers&) const = default;
};

/// One process, as /proc shows it.
struct Task {
  Identity process;
  pid_t parent = 0;
  Usage usage;
  double start_time = 0;
  double reaped_cpu_seconds = 0;  ///< Of the children that it has waited for.
};
using Tasks = std::map<pid_t, Task>;

/// Each rank's CPU time, and how much of each process's is in it.
struct CpuAccounts {
  struct Member {
    RankId rank;
    std::optional<Identity> parent;
    double own_seconds = 0;
    double reaped_seconds = 0;  ///< As much of `Task::reaped_cpu_seconds` as is accounted for.
  };

  std::map<RankId, double> seconds;
  std::map<Identity, Member> members;
  std::set<Identity> parents;  ///< Of members, past and present.
};

/// Gives each writer and each of its descendants to one rank, and keeps each rank's CPU time. It does no I/O.
class UsageLedger {
 public:
  explicit UsageLedger(CpuAccounts accounts = {}) : accounts_(std::move(accounts)) {}

  /// `count_descriptors` completes the usage of those that belong to a rank.
  UsageByRank Update(const Writers& writers, const Tasks& tasks, const std::function<void(Task&)>& count_descriptors);
  const CpuAccounts& accounts() const { return accounts_; }

 private:
  using Member = CpuAccounts::Member;

  /// Nothing for a process that is not the application's.
  std::optional<RankId> RankOf(const Task& task, const Writers& writers, const Tasks& tasks) const;
  void SettleEnded(const Tasks& tasks);

  CpuAccounts accounts_;
};

/// Measures the writers and their descendants, on a thread of its own: once a second, or so seldom as to take a
/// hundredth of a core. While nobody wants the result it dozes, and takes a fortieth of that. It reads nothing that
/// takes a lock in the application. Safe from any thread.
class UsageMeter {
 public:
  /// Measures before it returns if `at_once`. Otherwise it does so from now on.
  void Follow(Writers writers, bool at_once);
  /// Goes on from what an earlier daemon had counted.
  void Resume(CpuAccounts accounts);
  CpuAccounts accounts() const;
  /// `listener` is called after each measurement, on whichever thread took it.
  void OnMeasured(std::function<void()> listener);
  /// Keeps it from dozing for some minutes. If it was, this measures before it returns.
  void Want(Clock::time_point now);
  /// Null before the first measurement.
  std::shared_ptr<const UsageByRank> latest() const;

 private:
  /// Unless `latest_` is from `since` or later.
  void Measure(Clock::time_point since = Clock::now());
  void Run(const std::stop_token& stop);

  mutable std::mutex measuring_;  ///< Guards the ledger, and is taken first.
  UsageLedger ledger_;
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  std::function<void()> listener_;
  std::optional<Writers> writers_;
  std::shared_ptr<const UsageByRank> latest_;
  Clock::time_point measured_;
  Clock::time_point wanted_until_;
  std::jthread thread_;
};

}  // namespace multiproc::process
