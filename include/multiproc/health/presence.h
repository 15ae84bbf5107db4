#pragma once

#include <optional>

#include "multiproc/health/application.h"
#include "multiproc/health/health.h"
#include "multiproc/health/rank_facts.h"

/// Whether a rank is running at all. Nothing here reads a clock or a file.
namespace multiproc::health {

struct Presence {
  RankState state = RankState::kUp;
  std::optional<Verdict> verdict;     ///< Nothing if it runs, so that its work decides.
  std::string missing_engines;        ///< In words, if it has some engines and lacks others.
  bool may_have_lost_engine = false;  ///< It shows no engine, living or dead, and yet has made progress.
};

/// For a rank from a label whose writers are all dead. `expected`: `layout.ranks` lists it.
Presence OfRemains(RankFacts::Remains remains, bool expected);
/// Whether the verdict hangs on finding an engine that has set some gauge other than the marker.
bool MayHaveUnmarkedEngine(const RankFacts& facts);
/// Whether `OfEngines` applies. `expected` is `layout.engines`, or 0.
bool IsRunByEngines(const RankFacts& facts, std::size_t expected);
Presence OfEngines(const RankFacts& facts, std::size_t expected);
/// For a rank with no engines and no writer that may be alive. `had_shards`: it has some, or was seen with some.
Presence OfApplication(const Sighting& sighting, bool had_shards);

}  // namespace multiproc::health
