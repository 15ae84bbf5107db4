#pragma once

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

  bool operator==(const Engines&) const = default;
};

/// `marker` may be null. `engine_gauges` stand in for it if no writer has set it.
Engines FindEngines(const snapshot::Snapshot& snapshot, const snapshot::Metric* marker,
                    std::span<const snapshot::Metric* const> engine_gauges);

}  // namespace multiproc::merge
