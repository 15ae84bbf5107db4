#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "multiproc/merge/rank_merger.h"
#include "multiproc/service/judge.h"
#include "multiproc/service/memory_guard.h"
#include "multiproc/service/reading.h"
#include "multiproc/store/store.h"

namespace multiproc::service {

/// One rank, just after it was merged. Only `rank` may be copied and kept.
struct RankInHand : store::RankShards {
  const config::Config& config;
  const merge::RankMerger& merger;
  const merge::MergedRank& rank;
};

/// How the daemon's work beside serving has gone.
struct Upkeep {
  std::string compaction_failure;  ///< Why its last compaction failed, if it did.
  std::size_t left_uncompacted = 0;
  std::string state_trouble;     ///< Why totals would not outlast a restart, or did not.
  std::string incident_trouble;  ///< The same for incidents.
};

/// The shards of one service, and the merge of each rank. Every command and route reads through one of these, so they
/// cannot disagree. Safe from any thread.
class Service {
 public:
  /// Called with a directory's lock held. Only the last call for each rank of a directory counts, and some directories
  /// may turn out not to be served.
  using Inspector = std::function<void(const RankInHand&)>;
  using RefreshListener = std::function<void(const store::Refreshed&)>;

  /// `listener` is shown every refresh, on the thread that made it. `budget` is the part of `limits.memory` that this
  /// service may plan for, if another has the rest.
  explicit Service(config::Config config, RefreshListener listener = {}, std::size_t budget = SIZE_MAX);

  /// Each reading is wholly under the old configuration, or wholly under the new.
  void Configure(config::Config config);
  /// Like all that is done with a reading, it throws `std::bad_alloc` at `limits.memory`.
  Reading Read(const store::Demand& demand = {}, const Inspector& inspect = {});
  /// Only takes in what events have told of. Returns `Refreshed::changes`.
  std::uint64_t TakeEvents();
  /// Has the next reading carry a table of processes that is about a second old at most; with `again`, those of the
  /// next minutes.
  void WantProcesses(bool again);

  void NoteUpkeep(const std::function<void(Upkeep&)>& change);
  Upkeep upkeep() const;
  /// Goes on from an earlier daemon's totals, if the first run that is served turns out to be the same.
  void Resume(store::SavedCounts counts, host::CpuAccounts cpu);
  /// Likewise from the changes that it saw. It takes effect only before the first reading.
  void Recall(std::vector<merge::SavedChange> changes);
  std::vector<merge::SavedChange> SaveChanges();
  /// Whether that is decided. Until then, what the earlier daemon saved is still needed.
  bool has_resumed() const { return has_resumed_; }

  std::shared_ptr<const config::Config> config() const;
  host::HostWatch& host() { return host_; }
  host::UsageLedger& ledger() { return ledger_; }
  store::Store& store() { return store_; }
  HealthJudge& judge() { return judge_; }
  MemoryGuard& memory() { return memory_; }

 private:
  /// It outlasts a rank's work, which may be thrown away at any time.
  struct RankChanges {
    RankChanges(const FileId& of, RankId rank, std::weak_ptr<const merge::SavedChanges> saved)
        : directory(of), log(of, rank, std::move(saved)) {}

    FileId directory;
    std::mutex mutex;
    merge::ChangeLog log;
  };
  /// What is kept of a rank from one reading to the next. The lock of its directory guards it.
  struct RankWork {
    std::shared_ptr<const config::Config> config;
    std::shared_ptr<RankChanges> changes;
    merge::RankMerger merger;
    /// The last values and their workload, by whether only the named families were merged.
    std::map<bool, std::pair<std::weak_ptr<const merge::RankValues>, std::shared_ptr<const health::Workload>>>
        workloads;
  };
  using RankPlace = std::pair<locate::DirectoryId, RankId>;

  Reading ReadUnder(std::shared_ptr<const config::Config> config, const store::Demand& demand,
                    const Inspector& inspect);
  std::shared_ptr<RankChanges> ChangesOf(const store::RankShards& shards);
  std::shared_ptr<RankWork> WorkOf(const store::RankShards& shards,
                                   const std::shared_ptr<const config::Config>& config);
  /// For a reading whose profile is settled, since that decides which rank a process's CPU time goes to.
  void AddUsage(const store::Demand& demand, Reading& reading);
  /// The reading must cover all ranks.
  void PickProfile(const Reading& reading);
  /// It needs `mutex_`.
  void PutInForce(std::shared_ptr<const config::Config> config);

  RefreshListener listener_;
  std::atomic<bool> has_resumed_ = false;

  mutable std::mutex mutex_;  ///< Guards the next seven.
  std::shared_ptr<const config::Config> config_;
  std::vector<std::shared_ptr<const config::Config>> choices_;
  Upkeep upkeep_;
  std::optional<host::CpuAccounts> saved_cpu_;
  std::shared_ptr<const merge::SavedChanges> saved_changes_;
  std::map<RankPlace, std::shared_ptr<RankChanges>> changes_;
  std::map<RankPlace, std::shared_ptr<RankWork>> work_;

  host::UsageLedger ledger_;
  host::HostWatch host_;
  store::Store store_{host_};
  MemoryGuard memory_;
  HealthJudge judge_{host_};
};

}  // namespace multiproc::service
