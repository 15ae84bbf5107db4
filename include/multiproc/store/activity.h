#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "multiproc/snapshot/snapshot.h"

namespace multiproc::store {

/// How alive a directory or a whole run is. An engine is a writer that has set the profile's marker.
struct Activity {
  Liveness writer = Liveness::kDead;  ///< The most alive.
  std::optional<Liveness> engine;     ///< The most alive; nothing if there has been none.
  std::vector<FileId> orphaned;       ///< Dead engines' shards that a forked child may still hold.

  bool has_live_engine() const { return engine == Liveness::kAlive; }
  /// Adds another directory of the same run.
  void operator+=(const Activity& other);
  bool operator==(const Activity&) const = default;
};

Activity ActivityOf(const snapshot::Snapshot& snapshot, const std::string& marker);

/// One of the directories that a rank has.
struct Candidate {
  Activity activity;
  std::int64_t newest_birth_ns = 0;  ///< Of its shards.
  bool served = false;               ///< Until now.
};

/// The index of the one in use: that with a live engine, else with a live writer, else with the newest shard. The one
/// being served wins a tie between live ones.
std::size_t ChooseInUse(std::span<const Candidate> candidates);

}  // namespace multiproc::store
