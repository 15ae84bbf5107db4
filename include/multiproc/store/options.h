#pragma once

#include <string>
#include <vector>

#include "multiproc/base/limits.h"
#include "multiproc/locate/layout.h"
#include "multiproc/snapshot/snapshot.h"
#include "multiproc/store/catalog.h"

namespace multiproc::store {

struct Options {
  locate::Layout layout;
  Limits limits;
  bool probe_liveness = true;
  Reducer reducer;
  std::string engine_marker;
  RankLabel rank_label;
  snapshot::Names named;  ///< The metrics that `Depth::kNamed` covers.
  bool keep_deleted = false;
  std::size_t budget = SIZE_MAX;              ///< The part of `limits.memory` that the store may plan for.
  std::vector<std::string> possible_markers;  ///< While no profile is picked: those of the ones that may be.

  /// What tells a server's run or directory from a script's.
  const std::string& run_marker() const { return possible_markers.empty() ? engine_marker : possible_markers.front(); }
};

/// How much of a directory to bring up to date.
enum class Depth {
  kEvents,  ///< The shards that were created, changed or closed. Too little to be served.
  kGauges,  ///< Also liveness, new series and gauges: what findings rest on.
  kNamed,   ///< Liveness, new series, and the values of a few metrics: what health and named views rest on.
  kValues,  ///< Everything.
};

/// Which directories to bring up to date: all, or with a value, those of one rank or of the root.
using Scope = std::optional<RankId>;

inline Scope Only(RankId rank) { return Scope(std::in_place, rank); }

}  // namespace multiproc::store
