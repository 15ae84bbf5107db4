#pragma once

#include <memory>

#include "multiproc/base/limits.h"
#include "multiproc/locate/layout.h"
#include "multiproc/roster/roster.h"
#include "multiproc/store/catalog.h"

namespace multiproc::store {

struct Options {
  locate::Layout layout;
  Limits limits;
  bool probe_liveness = true;
  Reducer reducer;
  std::shared_ptr<const roster::Criteria> criteria = std::make_shared<roster::Criteria>();
  RankLabel rank_label;
  bool splits_ranks = false;  ///< By that label, in a root that has no ranks' directories.
  snapshot::Names named;      ///< The metrics of `Families::kNamed`.
  bool keep_deleted = false;
  bool is_for_a_server = false;  ///< The profile has engines or a rank label.
};

/// Whose values a refresh brings up to date.
enum class Families : std::uint8_t {
  kNone,   ///< It only takes in the shards that were created, changed or closed, which is too little to be served.
  kNamed,  ///< The few that health and the named views rest on.
  kAll,
};

/// Which ranks to bring up to date: all, or with a value, one rank or the root.
using Scope = std::optional<RankId>;
inline Scope Only(RankId rank) { return Scope(std::in_place, rank); }

/// What a refresh is asked for.
struct Demand {
  Scope only;
  Families families = Families::kAll;
  Clock::time_point now = Clock::now();
  bool in_background = false;  ///< Nobody is waiting for it.
};

}  // namespace multiproc::store
