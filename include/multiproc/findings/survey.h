#pragma once

#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/findings/checks.h"

namespace multiproc::findings {

enum class RankState { kUp, kDown, kMissing };

std::string_view ToString(RankState state);

struct RankStanding {
  watch::Rank rank;
  RankState state = RankState::kMissing;
  const merge::RankMerge* merge = nullptr;  ///< Null if it has no directory.
};

/// Nothing for a rank that is unheard of. Its merge, if any, must have been planned.
std::optional<RankStanding> StandingOf(watch::Rank rank, const store::Store& store, const merge::Merger& merger);

/// The state of a service: what feeds the log, the exporter's metrics, the status page and `doctor`.
struct Survey {
  std::vector<RankStanding> ranks;  ///< A root with no ranks counts as one.
  Findings findings;                ///< By code, then subject.
  store::Tally shards;
  store::Tally writers;
  std::uint64_t shard_bytes = 0;
  std::size_t series = 0;
  bool needs_values = false;  ///< A finding depends on more than gauges.
};

/// Takes surveys, cheaply enough for every scrape.
class Surveyor {
 public:
  /// `refresh` is how the store's last refresh, of all ranks, ended.
  Survey Take(const store::Store& store, merge::Merger& merger, const Status& refresh);

 private:
  std::uint64_t view_version_ = 0;
  Findings of_families_;
  Clock::time_point disk_checked_;
  Findings of_disk_;
};

}  // namespace multiproc::findings
