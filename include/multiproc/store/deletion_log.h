#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/file.h"
#include "multiproc/host/process.h"
#include "multiproc/locate/directory.h"
#include "multiproc/roster/probe.h"
#include "multiproc/store/index.h"

namespace multiproc::store {

/// For how long a loss is reported: as long as it shows in a rate over a usual range.
inline constexpr auto kLossRemembered = std::chrono::hours(1);

/// The shards that were deleted lately and whose counts are lost, and those whose writers run on.
struct Deletions {
  std::size_t count = 0;
  std::size_t in_use = 0;  ///< Those whose writers are alive.
  std::string example;     ///< The name of one, in use if any is.
  bool all_kept = false;
};

/// What is left of a directory that has gone from under its writers.
struct LostDirectory {
  Deletions deleted;                 ///< Empty if it was only moved away.
  std::set<host::Identity> writers;  ///< Those that can be seen.
  bool has_kept = false;
};

/// Tells which of the shards that have left a directory are a loss, as opposed to the work of compaction, of
/// `mark_process_dead`, or of a wipe after the writers have gone. It changes no shard.
class DeletionLog {
 public:
  explicit DeletionLog(roster::ProcessWatch& processes) : processes_(processes) {}

  /// While the master of a writer runs, the application has not ended, though an exit hook may have deleted its every
  /// shard. `FindMasters` looks at the parents of the writers that were noted, once for each parent.
  void NoteWriter(const host::Identity& writer) { new_writers_.push_back(writer); }
  void FindMasters(std::span<const FileId> directories);
  void NoteMaster(const host::Identity& master) { parents_[master] = true; }
  std::vector<host::Identity> RunningMasters() const;

  /// Returns whether the shard is to stay in the index, marked as `deleted`.
  bool NoteDeparture(const TrackedShard& shard, const locate::Touch& last, bool keep);
  void NoteArrival(const FileId& file);
  /// An earlier daemon kept the shard, and its writer runs on.
  void NoteInUse(const TrackedShard& shard, const host::Identity& writer);
  /// The archive has just been read, for it is new or may have changed.
  void NoteArchive(const TrackedShard& archive, Clock::time_point now);
  /// Some of the counts that were kept are not any longer.
  void NoteDropped();
  bool Keeps(const FileId& file) const;

  /// The directory itself has left the tree. Nothing unless a writer goes on in one of its shards.
  std::optional<LostDirectory> Close(const Index& index);
  /// Takes over from the directory that had the same path.
  void Inherit(DeletionLog& closed);

  /// Judges the departures since the last call, before the shards that came with them are read, archives aside.
  /// Returns which of the `kept` shards must not be counted any longer.
  std::vector<TrackedShard*> Settle(const Index& index, const TrackedShards& kept, Clock::time_point now);
  bool is_settled() const { return unsettled_.empty(); }
  bool is_settled(const FileId& file) const { return !unsettled_.contains(file); }
  const Deletions& summary() const { return summary_; }
  /// The writers that run on without a shard of theirs, of whatever kind.
  const std::set<host::Identity>& running_on() const { return running_on_; }

 private:
  struct Loss {
    std::string file_name;
    shard::Name name;
    locate::Touch last;
    std::optional<host::Identity> process;
    bool in_use = false;
    bool kept = false;
    Clock::time_point since;
  };

  bool IsFolded(const Loss& loss, Clock::time_point now) const;
  /// Returns whether any has a successor.
  bool JudgeDepartures(const Index& index, Clock::time_point now, std::vector<TrackedShard*>& unwanted);
  bool IsInUse(const TrackedShard& shard, const locate::Touch& last);
  void CheckWriters(const Index& index);
  void FindRunningOn();
  bool AnyInUse() const;
  static void Count(const Loss& loss, Deletions& deletions);
  void Summarise(const Index& index, Clock::time_point now);

  roster::ProcessWatch& processes_;
  std::vector<host::Identity> new_writers_;
  std::map<host::Identity, bool> parents_;         ///< Each with whether it is a master.
  std::map<FileId, host::Identity> last_writers_;  ///< Of the shards that have left, until those end.
  std::set<host::Identity> running_on_;
  std::map<FileId, Loss> unsettled_;
  std::map<FileId, Loss> losses_;
  std::set<Type> newly_sealed_;                       ///< Of our archives, since the last `Settle`.
  std::map<Type, Clock::time_point> foreign_writes_;  ///< When another tool's archive last changed.
  bool has_started_ = false;
  bool has_departures_ = false;
  bool emptied_ = false;        ///< The last departures left no shard from before them.
  bool awaits_master_ = false;  ///< They are no wipe, unless the master ends before it has new workers.
  Clock::time_point last_departure_;
  Clock::time_point next_check_;
  Deletions summary_;
};

/// What one daemon leaves for the next, so that no total falls in between.

struct SavedShard {
  enum class SavedAs : std::uint8_t {
    kPresent,  ///< In the directory. Without entries, it only shows which run this is.
    kDamaged,  ///< In the directory, and some of its entries are last good values.
    kDeleted,
  };
  struct SavedEntry {
    std::uint32_t key = 0;  ///< Its place in the directory's `keys`.
    std::uint32_t offset = 0;
    double value = 0;
  };

  SavedAs kind = SavedAs::kPresent;
  std::string name;
  FileId file;
  std::int64_t modified_ns = 0;
  std::optional<host::Identity> writer;
  std::vector<SavedEntry> entries;
};

struct SavedDirectory {
  FileId file;
  std::vector<std::string> keys;
  std::vector<SavedShard> shards;
  std::vector<host::Identity> masters;  ///< As in `DeletionLog`.
};

using SavedCounts = std::vector<SavedDirectory>;

/// How much more may be saved, in bytes.
struct SavingRoom {
  std::size_t for_kept = 0;     ///< What is on no disk.
  std::size_t for_present = 0;  ///< Copies of shards, in case they are deleted while no daemon runs.
  bool is_last = false;         ///< The daemon is stopping. Otherwise only directories that lose shards are copied.
  bool lacks_kept = false;      ///< Set if something that is on no disk did not fit.
};

}  // namespace multiproc::store
