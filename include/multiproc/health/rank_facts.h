#pragma once

#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/health/signals.h"

namespace multiproc::health {

/// What a rank's snapshot says of its health, taken while that is at hand.
struct RankFacts {
  std::uint64_t serial = NextSerial();  ///< In the order of the snapshots.
  Tally shards;
  merge::Engines engines;
  bool declares_marker = false;
  std::size_t living_engines = 0;         ///< Those that may be alive, whether or not they count.
  bool needs_every_engine = false;        ///< They are replicas, and so the parts of one.
  bool engines_alive = true;              ///< None of those that count is of unknown liveness.
  bool inherited = false;                 ///< One that counts has changed none of the values that it found.
  bool has_heir = false;                  ///< One that counts took over an earlier process's shard.
  std::vector<std::string> dead_engines;  ///< Some of those whose shards remain.
  snapshot::EngineHistory history;        ///< Without its pointers.
  /// Of the engines, else of one live writer. Empty if any engine's cannot be seen.
  std::vector<host::Identity> processes;
  std::string unreadable;            ///< A shard that may be in use, and cannot be read in full.
  std::int64_t newest_birth_ns = 0;  ///< Of its shards, if all are dead.
  std::optional<uid_t> owner;        ///< Of the newest, likewise.

  /// What a rank from a label is, whose writers are all dead.
  enum class Remains : std::uint8_t {
    kOfThisRun,
    kBeforeRestart,  ///< All the directory's live writers came later, and no rank has one yet.
    kOfEarlierRun,   ///< The same, but other ranks have.
  };
  std::optional<Remains> remains;

  std::optional<Signals> signals;  ///< Nothing if they need values, and the snapshot has none.
  std::string doubt;               ///< Why the signals may show work that is not there, or hide progress.
};

/// `rank` is the merge of `snapshot`, or a part of that.
RankFacts Examine(const snapshot::Snapshot& snapshot, const merge::MergedRank& rank, const Settings& settings,
                  SignalCache& signals);

}  // namespace multiproc::health
