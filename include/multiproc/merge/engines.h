#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "multiproc/snapshot/snapshot.h"

namespace multiproc::merge {

/// Which of a rank's writers speak for its `within_rank: engine` gauges.
struct Engines {
  std::vector<std::string> ids;  ///< The newest first.
  bool marked = false;           ///< Some writer, living or dead, has set the marker.
  bool down = false;             ///< Every writer is dead, or every one that set the marker is.

  std::map<std::string, std::size_t> places;  ///< Of each id in `ids`.

  std::optional<std::size_t> PlaceOf(const std::string& id) const {
    const auto found = places.find(id);
    return found != places.end() ? std::optional(found->second) : std::nullopt;
  }
  bool operator==(const Engines&) const = default;
};

/// `marker` may be null. `engine_gauges` stand in for it if no writer has set it.
Engines FindEngines(const snapshot::Snapshot& snapshot, const snapshot::Metric* marker,
                    std::span<const snapshot::Metric* const> engine_gauges);
/// The same for one of the snapshot's `ranks`, whose shards are counted in `shards`.
Engines FindEnginesOf(int rank, const snapshot::Snapshot& snapshot, const snapshot::Metric* marker,
                      const Tally& shards);

}  // namespace multiproc::merge
