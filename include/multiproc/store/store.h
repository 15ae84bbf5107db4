#pragma once

#include <any>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "multiproc/locate/tree.h"
#include "multiproc/store/directory_refresher.h"
#include "multiproc/store/overview.h"

namespace multiproc::store {

/// Every shard of one service, indexed, with its writer's liveness and its values. Safe from any thread, and two
/// refreshes wait for each other only over a directory that both need. docs/architecture.md explains the locks.
class Store {
 public:
  struct Request {
    Depth depth = Depth::kValues;
    Scope only;
    Clock::time_point now = Clock::now();
    // These are for the service; the store reads neither.
    bool is_scrape = false;      ///< Checks that can wait are left to another.
    bool in_background = false;  ///< Nobody has asked for it.
  };

  /// Called with a directory's lock held. `memo` is the caller's to fill, and lasts as long as the directory does.
  using Visitor = std::function<void(const locate::DirectoryInfo&, const snapshot::Snapshot&, std::any& memo)>;

  /// It must be configured before it is used. It keeps what new options leave valid.
  void Configure(Options options);

  /// Makes all that the request covers at least as new as this call, and shows each directory to `visit`. It may have
  /// to start again, so only the last visit to each counts. Together those show every shard exactly once.
  /// `visit` must not throw.
  Refreshed Refresh(const Request& request, const Visitor& visit = {});

  /// Each directory takes up its part of `saved` at its first refresh, if that is of the same run. This replaces what
  /// is left of an earlier call's.
  void Resume(SavedCounts saved);
  SavedCounts Save(SavingRoom& room);

  /// Makes the next refresh list every directory, in case events went missing.
  void Rescan();
  /// From now on no refresh waits for a scan of the host's processes. The next one after the scan takes in its result.
  void StopAwaitingScans();
  bool awaits_scans() const { return await_scans_; }
  host::Scanner& scanner() { return scanner_; }
  /// Each directory keeps to its share from its next refresh.
  MemoryBudget& memory() { return memory_; }
  /// Readable when a refresh has events to take in; -1 without inotify.
  int event_fd() const { return tree_.event_fd(); }

 private:
  struct TrackedDirectory {
    explicit TrackedDirectory(MemoryBudget& budget) : refresher(budget) {}

    std::mutex mutex;  ///< Guards the next two.
    DirectoryRefresher refresher;
    std::any memo;

    // Guarded by `tree_mutex_`.
    const locate::DirectoryInfo* info = nullptr;  ///< In `overview_`; null while it is out of the layout.
    std::vector<locate::Move> moves;              ///< Those not yet applied, all within this directory.
    locate::Touches touches;
    std::optional<Candidate> candidate;  ///< Nothing until it has been refreshed.
    std::uint64_t serial = 0;            ///< Of its latest snapshot.
  };

  /// A directory that has gone from under its writers. Another may take its place.
  struct Closed {
    locate::DirectoryInfo info;
    std::string root;
    Remains remains;
    Clock::time_point since;
    bool is_over = false;
  };
  struct Progress {
    Status status;
    bool misplaced = false;
    bool wants_scan = false;
  };

  Refreshed TryRefresh(const Request& request, const Visitor& visit);
  bool ScanFor(const Progress& progress, const Request& request, std::uint64_t first_scan, bool& may_scan);
  void Discover(const Request& request);
  void Sync(const Request& request, Clock::time_point deadline);
  void RefreshDirectory(const locate::DirectoryInfo& directory, const Overview& overview, const Request& request,
                        const Visitor& visit, Progress& progress);

  // These need `tree_mutex_`.
  TrackedDirectory& EntryOf(locate::DirectoryId id);
  Activity ServedActivity();
  void Follow(const RootChoice& choice);
  void FollowRoot(Clock::time_point now);
  void Rearrange(locate::Changes& changes, std::vector<std::unique_ptr<TrackedDirectory>>& departed);
  void MoveTouch(locate::Move& move);
  void Distribute(locate::Changes changes, const Status& synced);
  // These four are in closed_directories.cc.
  void Close(locate::DirectoryId id, std::vector<std::unique_ptr<TrackedDirectory>>& departed);
  bool MustLeave(const Closed& closed) const;
  void HandOver(std::vector<std::unique_ptr<TrackedDirectory>>& departed);
  void ReportClosed(Clock::time_point now, Refreshed& refreshed);
  void Publish(const Status& synced);
  Refreshed Conclude(std::shared_ptr<const Overview> overview, const Request& request, Status status);

  MemoryBudget memory_;

  // The order of locking is this one, then a directory's, then `tree_mutex_`.
  std::shared_mutex arrangement_mutex_;

  std::mutex tree_mutex_;
  std::shared_ptr<const Options> options_;
  RootChooser chooser_;
  std::shared_ptr<const RootChoice> choice_;
  locate::Tree tree_;
  std::shared_ptr<const Overview> overview_ = std::make_shared<const Overview>();
  std::map<locate::DirectoryId, std::unique_ptr<TrackedDirectory>> entries_;
  std::map<RankId, Closed> closed_;  ///< Their entries are still in `entries_`.
  SavedCounts saved_;
  bool resumed_ = false;
  std::string last_root_;
  bool last_succeeded_ = false;
  std::uint64_t changes_ = 0;
  std::uint64_t probes_ = 0;

  std::atomic<bool> await_scans_ = true;
  std::atomic<bool> discovers_ = false;
  Discovery discovery_;
  host::Scanner scanner_;
};

}  // namespace multiproc::store
