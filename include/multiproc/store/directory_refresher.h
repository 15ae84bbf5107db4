#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "multiproc/locate/directory.h"
#include "multiproc/store/deletion_log.h"
#include "multiproc/store/directory_ranks.h"
#include "multiproc/store/loader.h"
#include "multiproc/store/memory_budget.h"
#include "multiproc/store/options.h"
#include "multiproc/store/shard_lifecycle.h"
#include "multiproc/store/writer_watch.h"

namespace multiproc::store {

/// Keeps the index of one directory current. It feeds events to each shard's two state machines, its own and its
/// writer's, and does the I/O that they call for. For one thread at a time.
class DirectoryRefresher {
 public:
  struct Task {
    const locate::DirectoryInfo& directory;
    const Overview& overview;
    const Demand& demand;
    locate::Touches touches;
    const host::ProcessTable* table = nullptr;
    /// As `locate::Tree::ForgetOpens` and `HasChanged`, for what has happened since `touches` were taken.
    std::function<bool(const FileId&)> forget_opens;
    std::function<bool(const FileId&)> has_changed;
    /// What an earlier daemon saved of the directory, for its first refresh, and a way to ask after those shards.
    const SavedDirectory* saved = nullptr;
    std::function<bool(const FileId&)> is_in_tree;
  };

  struct Outcome {
    /// Names that no longer lead to their shards. Nothing may be served until the tree has looked them up again.
    std::vector<std::string> misplaced;
    /// A shard that was never read cannot be, for lack of descriptors or memory. Nothing may be served.
    std::optional<Error> exhaustion;
    std::size_t probes = 0;
    std::uint64_t awaited_table = 0;  ///< Some shard awaits one whose `as_of` is past this.
    bool may_have_new_writers = false;
    bool resumed = false;  ///< What was saved is of this run.
  };

  explicit DirectoryRefresher(MemoryBudget& budget) : memory_(budget) {}

  /// Keeps what the new options leave valid.
  void Configure(const std::shared_ptr<const Options>& options);

  /// Carries out a move into, out of or within one directory. `from` and `to` are null for nowhere, and may be the
  /// same.
  static void Apply(const locate::Move& move, DirectoryRefresher* from, DirectoryRefresher* to);

  /// As `DeletionLog::Close`. With nothing, it is of no further use.
  std::optional<LostDirectory> Close();
  /// Takes over the deleted shards of the directory that had the same path.
  void Inherit(DirectoryRefresher& closed);

  /// Afterwards `ranks` has the rosters and values that the task demands.
  Outcome Refresh(const Task& task);

  DirectoryRanks& ranks() { return ranks_; }
  const Index& index() const { return index_; }
  const DeletionLog& deletions() const { return deletions_; }
  SavedDirectory Save(const FileId& directory, SavingRoom& room) const;

 private:
  /// The state of one `Refresh`.
  struct Pass {
    const Task& task;
    Loader loader;
    Outcome outcome;
  };
  enum class VisitFor { kProbe, kRead };

  void Adopt(std::unique_ptr<TrackedShard> shard, snapshot::Entries entries);
  std::unique_ptr<TrackedShard> Release(TrackedShard& shard);

  void Set(TrackedShard& shard, ShardState state, const roster::WriterState& writer);
  /// For events that call for no reading.
  void Send(TrackedShard& shard, ShardEvent event);
  void Send(TrackedShard& shard, const roster::WriterEvent& event);

  // In kept_shards.cc.
  void Depart(TrackedShard& shard, const locate::Touch& last);
  void Hold(TrackedShard& shard, const UniqueFd& file) const;
  void RestateKept(TrackedShard& shard);
  void SettleDeletions(Pass& pass);
  void FoldKept();
  TrackedShard& SumOfKept(Type type);
  /// False if `saved` is of another run.
  bool Resume(const SavedDirectory& saved, Pass& pass);

  void ApplyTouches(const Task& task);
  void ApplyScan(const Task& task);
  void KeepWithinLimits(Pass& pass);
  void VisitAll(TrackedShards& queue, Pass& pass);
  void ReadRanks(Pass& pass);
  void CheckWriters(RankId part, Pass& pass);
  void ReadUnfixed(bool values, Pass& pass);
  void ReadPlaces(const MetricPlaces& places, Pass& pass);
  void NoteRead(TrackedShard& shard, Loader::ReadResult result, Pass& pass);
  void ReadAgain(const std::vector<TrackedShard*>& shards, Pass& pass);
  void ApplySeals(Pass& pass);
  void RequestScan(Pass& pass);

  void Visit(TrackedShard& shard, VisitFor purpose, Pass& pass);
  UniqueFd Open(TrackedShard& shard, Pass& pass);
  roster::WriterEvent Probe(TrackedShard& shard, const UniqueFd& file, Pass& pass);
  void Read(TrackedShard& shard, const UniqueFd& file, ShardStep step, Pass& pass);
  void Fail(TrackedShard& shard, const Error& error, Pass& pass);
  std::span<TrackedShard* const> Unfixed();

  bool HasEngines();
  bool ForksGoOn(const host::Identity& ended);

  std::shared_ptr<const Options> options_;
  MemoryBudget::Allotment memory_;
  Index index_;
  Seals seals_;
  roster::ProcessWatch processes_;
  WriterWatch writers_{processes_};
  DeletionLog deletions_{processes_};
  DirectoryRanks ranks_{index_};
  TrackedShards kept_;      ///< Those that are `deleted`.
  TrackedShards to_read_;   ///< Those whose state `NeedsReading`.
  TrackedShards to_probe_;  ///< Those whose state `NeedsProbe`.
  std::vector<TrackedShard*> unfixed_;
  std::uint64_t unfixed_serial_ = 0;
  std::uint64_t awaited_scan_ = 0;                      ///< The latest that any shard has been told to await.
  std::pair<std::uint64_t, std::size_t> balanced_for_;  ///< The index's serial, and the allowance.
};

}  // namespace multiproc::store
