#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/exact_sum.h"
#include "multiproc/base/rank.h"
#include "multiproc/snapshot/shard.h"

namespace multiproc::snapshot {

using Shards = boost::unordered_flat_set<const Shard*>;

/// For each value of the rank label, the shards that have a series with it.
using LabelledRanks = std::map<int, Shards>;

/// What has become of the engines, which the shards alone may no longer show.
struct EngineHistory {
  std::vector<std::string> lost;      ///< The ids of those that were seen to die, and that none has replaced.
  std::vector<std::string> outlived;  ///< Of dead ones that ran beside the living, but may have been meant to go.
  /// Live shards that have only inherited the marker: another writer has been the engine since they were opened.
  Shards disproved;
  bool restarted = false;  ///< Every writer is new since the last engine died.
};

/// The shards that were deleted lately and whose counts are lost, and those whose writers run on.
struct Deletions {
  std::size_t count = 0;
  std::size_t in_use = 0;  ///< Those whose writers are alive.
  std::string example;     ///< The name of one, in use if any is.
  bool all_kept = false;
};

/// A set of shards as one refresh left it: all that a merge or a check sees of the store. It is read-only, and has no
/// descriptor, path or rank.
///
/// It is lent, not copied, so that a refresh costs only as much as has changed. Use it only during the call that it is
/// passed to. Pointers into it hold for any later snapshot that has the same `serial`.
struct Snapshot {
  const Metrics& metrics;
  const Shards& shards;
  const Shards& unfixed;   ///< Those that are not `IsFixed`. Any that has entries and is not dead is among them.
  const Shards& troubled;  ///< Those with any `Troubles`.
  const RankLabel& rank_label;
  const LabelledRanks& ranks;
  Tally shard_tally;
  Tally writer_tally;  ///< A writer is an id, and is as alive as the most alive of its shards. Archives have none.
  std::uint64_t used_bytes = 0;
  std::size_t spare_memory = SIZE_MAX;  ///< For what the store does not reckon with: a row for each writer.
  /// By slot: the sum over all shards, gauges aside. Nothing if the refresh read only the gauges' values. If it
  /// read only some metrics, the other slots are of no use.
  std::optional<std::span<const ExactSum>> totals;
  std::uint64_t serial = 0;  ///< Changes with everything but the values of unfixed shards.
  std::uint64_t writes = 0;  ///< Changes with those values.
  EngineHistory engine_history;
  Deletions deletions;

  /// Null if no shard has it.
  const Metric* Find(const std::string& name, Type type) const;
  /// The holder whose word counts in a conflict.
  const Shard& LeaderOf(const Metric& metric) const;
  /// Whether every shard was read in full, and has no value but 0.
  bool HoldsOnlyZeros() const;

  /// Calls `visit` with each unfixed shard that has the metric, and with its holding. The fixed cost no time.
  template <typename Visit>
  void ForEachUnfixedHolder(const Metric& metric, Visit visit) const {
    if (metric.holders.size() <= unfixed.size()) {
      for (const auto& [shard, holding] : metric.holders) {
        if (!IsFixed(shard->state)) visit(*shard, holding);
      }
      return;
    }
    for (const Shard* shard : unfixed) {
      if (const auto holder = metric.holders.find(shard); holder != metric.holders.end()) visit(*shard, holder->second);
    }
  }

  template <typename Visit>
  void ForEachHolderNotDead(const Metric& metric, Visit visit) const {
    ForEachUnfixedHolder(metric, [&](const Shard& shard, const HeldEntries& holding) {
      if (!shard.dead()) visit(shard, holding);
    });
  }
};

using Names = std::set<std::string>;

/// The metrics, of any type, that one of the names stands for: as a family's, a counter's without `_total`, or a
/// sample's. They are in the order of `metrics`.
std::vector<const Metric*> FindNamed(const Metrics& metrics, const Names& names);

/// Whether any of the entries is neither 0 nor left over.
bool HasSet(const Shard& shard, const HeldEntries& holding);

/// The same for the entries of one of the snapshot's `ranks`. With no rank, all count.
bool HasSet(const Shard& shard, const HeldEntries& holding, const RankLabel& label, RankId rank);

/// Of the shards that may be an engine's, none of which is dead, those that count. The newest come first.
std::vector<const Shard*> ChooseEngines(std::vector<const Shard*> candidates);

}  // namespace multiproc::snapshot
