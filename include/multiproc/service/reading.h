#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "multiproc/config/config.h"
#include "multiproc/health/monitor.h"
#include "multiproc/host/usage.h"
#include "multiproc/store/options.h"

namespace multiproc::service {

/// What some directories hold.
struct ShardCounts {
  Tally shards;
  Tally writers;
  std::uint64_t bytes = 0;
};

using Rosters = std::map<RankId, std::shared_ptr<const roster::Roster>>;

/// The ranks that were asked for, at one moment. It holds no lock, and no later reading changes it.
struct Reading {
  std::shared_ptr<const config::Config> config;
  store::Refreshed refreshed;
  std::vector<merge::MergedRank> ranks;               ///< In order, so the root's own come first. None after a failure.
  Rosters rosters;                                    ///< Even after a failure. A root with no ranks counts as one.
  health::HealthByRank health;                        ///< For each of those, if it was demanded.
  std::map<locate::DirectoryId, ShardCounts> counts;  ///< For each directory that was read whole, served or unused.
  std::vector<std::string>
      servers;  ///< The built-in profiles for the metrics that the most alive writers have, else for the command.
  std::shared_ptr<const health::Sightings> sightings;
  std::shared_ptr<const host::UsageByRank> measured_usage;  ///< For the status page.
  std::shared_ptr<const host::UsageByRank> usage;           ///< The same, if it is to be served.

  /// After an error nothing may be served.
  const Status& status() const { return refreshed.status; }
  /// Null for a rank that has no directory or series.
  const merge::MergedRank* Find(RankId rank) const;
  /// Null for a rank that is unheard of, and for a root that is missing beside its ranks.
  const roster::Roster* RosterOf(RankId rank) const;
  ShardCounts ServedCounts() const;
  /// Whether a rank has a part in the service's health. One that `layout.ranks` leaves out has none, nor a removed one.
  bool Counts(RankId rank) const;
  /// The rank that is worst off, of those that count. One that fails the probe comes before any that passes. The
  /// reading must cover all ranks.
  const health::HealthByRank::value_type& WorstFor(health::Probe probe) const;
  /// The label that tells the ranks apart in views.
  const std::string& rank_label() const;
};

/// Adds the ranks in `only` that should be there and are not: a rank that is expected, or cannot be read.
void AddAbsentRanks(const store::Refreshed& refreshed, const store::Scope& only,
                    std::map<RankId, health::RankFacts>& ranks);

}  // namespace multiproc::service
