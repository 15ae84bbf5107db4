#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "multiproc/store/directory.h"

namespace multiproc::store {

/// How alive a directory or a whole run is. An engine is a writer that has set the profile's marker.
struct Activity {
  liveness::State writer = liveness::State::kDead;  ///< The most alive.
  std::optional<liveness::State> engine;            ///< The most alive; nothing if there has been none.
  std::vector<FileId> orphaned;                     ///< Dead engines' shards that a forked child may still hold.

  bool has_live_engine() const { return engine == liveness::State::kAlive; }
  bool operator==(const Activity&) const = default;
};

Activity ActivityOf(std::span<const Directory* const> directories, const std::string& marker);

/// Whether any of the entries is not 0.
bool HasSet(const Shard& shard, const Holding& holding);

/// Of one rank's directories, the one in use: that with a live engine, else with a live writer, else with the newest
/// shard. `served`, which may be null, wins a tie between live ones.
Directory* ChooseInUse(std::span<Directory* const> candidates, const Directory* served, const std::string& marker);

}  // namespace multiproc::store
