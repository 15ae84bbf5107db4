#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "multiproc/host/host_watch.h"
#include "multiproc/locate/tree.h"
#include "multiproc/store/directory_refresher.h"
#include "multiproc/store/options.h"

namespace multiproc::store {

/// Every shard of one service, indexed, with its writer's liveness and its values. Safe from any thread, and two
/// refreshes wait for each other only over a directory that both need. docs/architecture.md explains the locks.
class Store {
 public:
  /// Called with the lock of the rank's directory held.
  using Visitor = std::function<void(const RankShards&)>;

  explicit Store(host::HostWatch& host) : host_(host) {}

  /// It must be configured before it is used. It keeps what new options leave valid.
  void Configure(Options options);

  /// Makes all that is demanded at least as new as this call, and shows each rank to `visit`. It may have
  /// to start again, so only the last visit to each counts. Together those show every shard exactly once.
  /// `visit` must not throw.
  Refreshed Refresh(const Demand& demand, const Visitor& visit = {});

  /// Each directory takes up its part of `saved` at its first refresh, if that is of the same run. This replaces what
  /// is left of an earlier call's.
  void Resume(SavedCounts saved);
  SavedCounts Save(SavingRoom& room);

  /// Makes the next refresh list every directory, in case events went missing.
  void Rescan();
  /// From now on a refresh waits for a table of the host's processes only briefly, and only if a rank's phase hangs on
  /// it.
  void StopAwaitingTables() { awaits_tables_ = false; }
  bool awaits_tables() const { return awaits_tables_; }
  /// Each directory keeps to its share from its next refresh.
  MemoryBudget& memory() { return memory_; }
  /// Readable when a refresh has events to take in; -1 without inotify.
  int event_fd() const { return tree_.event_fd(); }

 private:
  struct TrackedDirectory {
    explicit TrackedDirectory(MemoryBudget& budget) : refresher(budget) {}

    std::mutex mutex;  ///< Guards the refresher.
    DirectoryRefresher refresher;

    // Guarded by `tree_mutex_`.
    const locate::DirectoryInfo* info = nullptr;  ///< In `overview_`; null while it is out of the layout.
    std::vector<locate::Move> moves;              ///< Those not yet applied, all within this directory.
    locate::Touches touches;
    std::optional<roster::Activity> activity;  ///< Nothing until it has been refreshed.
    std::int64_t newest_birth_ns = 0;          ///< Of its shards, if its rank has another directory.
    bool is_served = false;
    std::uint64_t serial = 0;  ///< Of its latest snapshot.
  };

  /// A directory that has gone from under its writers. Another may take its place.
  struct Closed {
    locate::DirectoryInfo info;
    std::string root;
    LostDirectory remains;
    std::shared_ptr<const roster::Roster> roster;
    Clock::time_point since;
    bool is_over = false;
  };
  struct Progress {
    Status status;
    bool misplaced = false;
    std::uint64_t awaited_table = 0;
    bool phase_is_from_table = false;
    std::optional<pid_t> running_on;  ///< In a root that the rank label splits.
    bool ranks_from_label = false;

    /// Takes in what a directory's rosters have found.
    void Add(DirectoryRefresher& refreshed, const Scope& only);
  };

  Refreshed TryRefresh(const Demand& demand, const Visitor& visit);
  bool AwaitTable(const Progress& progress, const Demand& demand, bool may_wait);
  void Discover(const Demand& demand);
  void Sync(const Demand& demand, Clock::time_point deadline);
  void RefreshDirectory(const locate::DirectoryInfo& directory, const Overview& overview, const Demand& demand,
                        const Visitor& visit, Progress& progress);

  // These need `tree_mutex_`.
  TrackedDirectory& EntryOf(locate::DirectoryId id);
  roster::Activity ServedActivity();
  void Follow(const locate::RootChoice& choice);
  void FollowRoot(Clock::time_point now);
  void Rearrange(locate::Changes& changes, std::vector<std::unique_ptr<TrackedDirectory>>& departed);
  static void ApplyWithin(DirectoryRefresher& refresher, std::span<const locate::Move> moves);
  void MoveTouch(locate::Move& move);
  void Distribute(locate::Changes changes, const Status& synced);
  // These four are in closed_directories.cc.
  void Close(locate::DirectoryId id, std::vector<std::unique_ptr<TrackedDirectory>>& departed);
  bool MustLeave(const Closed& closed) const;
  void HandOver(std::vector<std::unique_ptr<TrackedDirectory>>& departed);
  void ReportClosed(Clock::time_point now, Refreshed& refreshed);
  void Publish(const Status& synced);
  const locate::DirectoryInfo& ChooseInUse(std::span<const locate::DirectoryInfo> rivals);
  Refreshed Conclude(std::shared_ptr<const Overview> overview, const Demand& demand, Progress progress);

  host::HostWatch& host_;
  MemoryBudget memory_;

  // The order of locking is this one, then a directory's, then `tree_mutex_`.
  std::shared_mutex arrangement_mutex_;

  std::mutex tree_mutex_;
  std::shared_ptr<const Options> options_;
  locate::RootChooser chooser_;
  std::shared_ptr<const locate::RootChoice> choice_;
  locate::Tree tree_;
  std::shared_ptr<const Overview> overview_ = std::make_shared<const Overview>();
  std::map<locate::DirectoryId, std::unique_ptr<TrackedDirectory>> entries_;
  std::map<RankId, Closed> closed_;  ///< Their entries are still in `entries_`.
  roster::ProcessWatch closed_writers_;
  /// The last roster of the root and of each expected rank, until another directory takes it up.
  std::map<RankId, std::shared_ptr<const roster::Roster>> former_rosters_;
  SavedCounts saved_;
  bool resumed_ = false;
  std::string last_root_;
  bool last_succeeded_ = false;
  std::uint64_t changes_ = 0;
  std::uint64_t probes_ = 0;

  std::atomic<bool> awaits_tables_ = true;
  std::atomic<bool> discovers_ = false;
  locate::Discovery discovery_;
};

}  // namespace multiproc::store
