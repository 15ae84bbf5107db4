#pragma once

#include <cstdint>
#include <set>
#include <span>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/exact_sum.h"
#include "multiproc/base/labels.h"
#include "multiproc/snapshot/shard.h"

namespace multiproc::snapshot {

using Shards = boost::unordered_flat_set<const Shard*>;

using Names = std::set<std::string>;

/// One rank's shards as a refresh left them: all that a roster, a merge or a check sees of the store. It is read-only,
/// and the same whether a directory or a label makes the rank.
///
/// It is lent, not copied, so that a refresh costs only as much as has changed. Use it only during the call that it is
/// passed to. Pointers into it hold for any later snapshot that has the same `serial`.
struct Snapshot {
  const Metrics& metrics;
  const Shards& shards;    ///< They may have other ranks' entries too.
  const Shards& unfixed;   ///< Those that are not `IsFixed`. Any that has entries and is not dead is among them.
  const Shards& troubled;  ///< Those of the directory with any `Troubles`.
  Labels rank_labels;      ///< What its series have on disk, and lack here.
  Tally shard_tally;
  Tally writer_tally;  ///< A writer is an id, and is as alive as the most alive of its shards. Archives have none.
  std::uint64_t used_bytes = 0;
  std::size_t spare_memory = SIZE_MAX;  ///< For what the store does not reckon with: a row for each writer.
  const Names* only = nullptr;          ///< If it is not null, only these metrics' values are current.
  std::span<const ExactSum> totals;     ///< By slot: the sum over all shards, gauges aside.
  std::uint64_t serial = 0;             ///< Changes with everything but the values of unfixed shards.
  std::uint64_t writes = 0;             ///< Changes with those values.

  /// Null if no shard has it.
  const Metric* Find(const std::string& name, Type type) const;
  /// The holder whose word counts in a conflict.
  const Shard& LeaderOf(const Metric& metric) const;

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

/// The metrics, of any type, that one of the names stands for: as a family's, a counter's without `_total`, or a
/// sample's. They are in the order of `metrics`.
std::vector<const Metric*> FindNamed(const Metrics& metrics, const Names& names);

/// Whether any of the entries is neither 0 nor left over.
bool HasSet(const Shard& shard, const HeldEntries& holding);

}  // namespace multiproc::snapshot
