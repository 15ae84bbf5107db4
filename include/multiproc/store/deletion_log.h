#pragma once

#include <map>
#include <optional>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/snapshot/snapshot.h"
#include "multiproc/store/index.h"
#include "multiproc/watch/changes.h"

namespace multiproc::store {

/// Tells which of the shards that have left a directory are a loss, as opposed to the work of compaction, of
/// `mark_process_dead`, or of a wipe after the writers have gone. It changes no shard.
class DeletionLog {
 public:
  /// Returns whether the shard is to stay in the index, marked as `deleted`.
  bool NoteDeparture(const TrackedShard& shard, const watch::Touch& last, bool keep);
  void NoteArrival(const FileId& file) { losses_.erase(file); }
  void NoteNothingKept();
  bool Has(const FileId& file) const { return losses_.contains(file); }

  /// The directory itself has left the tree. Returns whether a writer goes on in a shard that was deleted from it.
  bool Close();
  /// Takes over from the directory that had the same path.
  void Inherit(DeletionLog& closed);

  /// Judges the departures since the last call, before the shards that came with them are read. Returns which of the
  /// `kept` shards must not be counted any longer.
  std::vector<TrackedShard*> Settle(const Index& index, const TrackedShards& archives, const TrackedShards& kept,
                                    Clock::time_point now);
  const snapshot::Deletions& summary() const { return summary_; }

 private:
  struct Loss {
    std::string file_name;
    shard::Name name;
    watch::Touch last;
    std::optional<process::Identity> process;
    bool in_use = false;
    bool kept = false;
    Clock::time_point since;
  };

  static bool IsFolded(const Loss& loss, const TrackedShards& archives);
  void CheckWriters(const Index& index);
  bool AnyInUse() const;
  void Summarise(const Index& index, Clock::time_point now);

  std::map<FileId, Loss> unsettled_;
  std::map<FileId, Loss> losses_;
  bool has_departures_ = false;
  bool emptied_ = false;  ///< The last departures left no shard from before them.
  Clock::time_point last_departure_;
  Clock::time_point next_check_;
  snapshot::Deletions summary_;
};

}  // namespace multiproc::store
