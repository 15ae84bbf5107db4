#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "multiproc/roster/application.h"
#include "multiproc/roster/engine_history.h"

/// Who is running in a rank. The merge, health, findings, usage and the choice of a run all go by its roster.
namespace multiproc::roster {

enum class RankState : std::uint8_t { kUp, kDown, kMissing };
std::string_view ToString(RankState state);

enum class Phase : std::uint8_t {
  kRunning,     ///< So its work decides its health.
  kYetToWrite,  ///< A process of its application runs, with no shard open.
  kUnknown,
  kStarting,
  kDown,
};

/// Which of a rank's writers speak for its `within_rank: engine` gauges.
struct Engines {
  std::vector<std::string> ids;               ///< The newest first.
  std::map<std::string, std::size_t> places;  ///< Of each id in `ids`.
  bool marked = false;  ///< Some writer, living or dead, has set the marker. If none has, others stand in.
  bool down = false;    ///< Every writer is dead, or every one that set the marker is.

  std::optional<std::size_t> PlaceOf(const std::string& id) const {
    const auto found = places.find(id);
    return found != places.end() ? std::optional(found->second) : std::nullopt;
  }
  bool operator==(const Engines&) const = default;
};

/// How alive a rank, a directory or a whole run is.
struct Activity {
  Liveness writer = Liveness::kDead;  ///< The most alive.
  std::optional<Liveness> engine;     ///< The most alive; nothing if there has been none.
  std::vector<FileId> orphaned;       ///< Dead engines' shards that a forked child may still hold.

  bool has_live_engine() const { return engine == Liveness::kAlive; }
  void operator+=(const Activity& other);
  bool operator==(const Activity&) const = default;
};

/// What the configuration says of every rank.
struct Criteria {
  Marker marker;
  snapshot::Names startup_metrics;  ///< They are there while the server loads, before any of the next.
  snapshot::Names signal_metrics;
  std::function<bool(const std::string& gauge, Mode written)> is_engine_gauge;  ///< Empty if none can be.
  std::size_t engines = 0;                                                      ///< As `layout.engines`.
  pid_t command = 0;                                                            ///< As `Layout::command`.
  bool needs_processes = false;                                                 ///< Their usage is served.
};

/// Where a rank stands among the others.
struct Place {
  RankId rank;
  FileId directory;
  FileId root;
  bool is_rank = true;  ///< The root is none if there are others.
  bool is_expected = false;
  bool has_label_ranks = false;  ///< It is one of them, or the root that they share.
  bool other_ranks_run = false;  ///< Of those. It is told only to a rank whose writers are all dead.
  /// The directory's, if it has no live writer and its application may be looked for.
  std::optional<FileStatus> status;

  bool operator==(const Place&) const = default;
};

/// All that a roster is made from, but for the one before it.
struct Facts {
  const snapshot::Snapshot& snapshot;
  const snapshot::Snapshot& directory;         ///< The root's, if the rank is from a label. Else the same.
  const std::set<host::Identity>& running_on;  ///< The directory's writers that run on with a shard that was deleted.
  const host::ProcessTable* table = nullptr;
  std::shared_ptr<const Criteria> criteria;
  Place place;
  std::uint64_t now = NextSerial();
};

/// It points into no snapshot.
struct Roster {
  Place place;
  RankState state = RankState::kMissing;
  Phase phase = Phase::kRunning;
  std::string reason;  ///< For any other phase.

  Tally shards;
  Tally writers;
  Activity activity;
  std::set<host::Identity> writer_processes;  ///< Those that can be seen.
  std::set<host::Identity> processes;         ///< The same, `WithRelatives`.
  std::int64_t last_written_ns = 0;           ///< If it is down: by its dead writers, archives aside.
  bool has_unseen_writers = false;

  Engines engines;
  std::vector<host::Identity> engine_processes;  ///< Of those that count. Empty unless all can be seen.
  bool is_certain = false;                       ///< A writer is known to be alive, and so is each engine that counts.
  bool taken_over = false;                       ///< One that counts has an earlier process's shard.
  bool awaits_first_engine = false;              ///< It should have one, and shows none, living or dead.
  bool has_stand_in = false;                     ///< Another writer speaks for it, and no number of engines is stated.
  std::string missing_engines;                   ///< In words, if it has some engines and lacks others.
  std::vector<std::string> ended_engines;        ///< As in `EngineCensus`.

  std::string unreadable;       ///< In words: what may be in use, and cannot be read in full.
  std::string doubt;            ///< Why its values may show work that is not there, or hide progress.
  bool never_used = true;       ///< It has had no shard for as long as we have watched.
  bool of_earlier_run = false;  ///< It is a rank from a label that the server in its directory may not have.

  /// A table is needed whose `as_of` is past this. 0 if none is.
  std::uint64_t awaited_table = 0;
  bool phase_is_from_table = false;

  /// What the next roster is made with.
  struct Memory {
    EngineHistory history;
    std::vector<host::Identity> last_engines;  ///< The last `engine_processes` that there were.
    ApplicationTraces traces;
    std::optional<uid_t> shards_owner;
    std::int64_t newest_birth_ns = 0;
    std::uint64_t silent_since = 0;    ///< The `now` from which it has had no live writer.
    std::set<FileId> nameless;         ///< The live shards whose ids lead to no process.
    std::uint64_t nameless_since = 0;  ///< The `now` of the last to come.
    // What this one was made from.
    std::shared_ptr<const Criteria> criteria;
    std::pair<std::uint64_t, std::uint64_t> serials;
    std::set<FileId> marked;
    std::set<host::Identity> running_on;
    Clock::time_point table;
    std::optional<std::uint64_t> writes;  ///< If any gauge's value could make a writer stand in for the engine.
  } memory;

  /// Whether only a table that is yet to come can tell if its application runs.
  bool awaits_processes() const { return phase_is_from_table && awaited_table != 0; }
  /// Whether its own routes answer. An empty directory has no stale numbers to hold back.
  bool is_served() const { return state == RankState::kUp || (state == RankState::kDown && never_used); }
  /// One of these that shows that the rank runs on: an engine, if it has had any that could be seen.
  std::optional<pid_t> FindRunningOn(const std::set<host::Identity>& running_on) const;
};

/// It does no I/O. The marker's values must be current, and all others too if it `NeedsAllValues`.
Roster NextRoster(const Roster& previous, const Facts& facts);
/// The part of that which sets the state, the phase and what explains them, once the engines are known.
void FindPhase(const Facts& facts, const EngineCensus& census, Roster& roster);
/// Whether `NextRoster` would change nothing.
bool IsCurrent(const Roster& roster, const Facts& facts);
bool NeedsAllValues(const Roster& previous, const snapshot::Snapshot& snapshot, const Criteria& criteria);

/// For a rank that has no directory or series, or none that can be read.
Roster Absent(const Error& why);
/// A rank is not called down or starting for the lack of shards that a running `process` has had deleted.
void Excuse(Roster& roster, pid_t process);

}  // namespace multiproc::roster
