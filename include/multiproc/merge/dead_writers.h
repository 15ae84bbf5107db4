#pragma once

#include <span>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "multiproc/merge/fold.h"
#include "multiproc/snapshot/metric.h"
#include "multiproc/snapshot/shard.h"

namespace multiproc::merge {

/// What the fixed shards have of one gauge, folded for each label set. It outlasts the gauge's plans, so that a new
/// plan does not cost as much as all the writers that have ever ended.
class FixedValues {
 public:
  struct FixedSeries {
    const snapshot::Shard* shard;  ///< With `entry`, one of those that have it.
    std::uint32_t entry;
    Folding folding;
  };

  /// Adds the shards that have become fixed since the last call. It starts again if one that it has added has changed.
  std::span<const FixedSeries> Update(const snapshot::Metric& metric, Fold fold);

 private:
  void Add(const snapshot::Shard& shard, const snapshot::HeldEntries& holding);

  Fold fold_ = Fold::kSum;
  std::uint64_t serial_ = 0;  ///< The metric's `fixed_serial`.
  std::size_t shards_ = 0;
  std::vector<FixedSeries> series_;
  boost::unordered_flat_map<const Labels*, std::uint32_t> places_;
};

/// For each label set of a gauge, the one dead writer whose value may still be wanted, such as the time of a job's
/// last success. It is the newest that has set it. A fork holds 0 in every gauge that it has not set, so a 0 is chosen
/// only where no other writer, living or dead, has more to say.
class LastDeadWriters {
 public:
  LastDeadWriters() = default;
  explicit LastDeadWriters(const snapshot::Metric& metric);

  /// `shard` must be a dead holder of the gauge.
  bool Has(const snapshot::Shard& shard, std::uint32_t entry) const {
    return chosen_.at(shard.entries.slots[entry]).shard == &shard;
  }

 private:
  struct Choice {
    const snapshot::Shard* shard = nullptr;
    bool is_set = false;
  };

  boost::unordered_flat_map<std::uint32_t, Choice> chosen_;  ///< By slot.
};

}  // namespace multiproc::merge
