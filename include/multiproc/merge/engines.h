#pragma once

#include <span>
#include <string>
#include <vector>

#include "multiproc/store/directory.h"

namespace multiproc::merge {

/// Which of a directory's writers speak for its `within_rank: engine` gauges.
struct Election {
  std::vector<std::string> engines;  ///< Writer ids, the newest first.
  bool marked = false;               ///< Some writer, living or dead, has set the marker.
  bool down = false;                 ///< Every writer is dead, or every one that set the marker is.

  bool operator==(const Election&) const = default;
};

/// `marker` may be null. `engine_gauges` stand in for it if no writer has set it.
Election Elect(const store::Directory& directory, const store::Metric* marker,
               std::span<const store::Metric* const> engine_gauges);

}  // namespace multiproc::merge
