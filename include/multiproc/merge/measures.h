#pragma once

#include <map>
#include <string_view>

#include "multiproc/merge/merged_rank.h"

namespace multiproc::merge {

/// What a name in `weighted_by` stands for. It points into a plan, and into the snapshot of that.
struct Measure {
  const RankFamily* family = nullptr;
  const snapshot::Metric* metric = nullptr;
  bool by_sum = false;  ///< Otherwise a summary or a histogram weighs its count.

  /// Calls `visit` with each entry that a writer who is not dead holds of it, and with that writer's shard.
  template <typename Visit>
  void ForEachHeld(const snapshot::Snapshot& snapshot, Visit visit) const {
    snapshot.ForEachHolderNotDead(*metric, [&](const snapshot::Shard& shard, const snapshot::HeldEntries& holding) {
      for (const std::uint32_t entry : holding.entries) {
        if (metric->type == Type::kCounter || (shard.entries.keys[entry]->form->part == Part::kSum) == by_sum)
          visit(shard, entry);
      }
    });
  }
};

/// Leaves `metric` null. So is `family`, if the name stands for nothing.
Measure FindMeasure(const RankPlan& plan, const std::string& name);

/// By the rules' own names.
using Measures = std::map<std::string_view, Measure>;

/// Those that the plan's families are weighted by.
Measures FindMeasures(const snapshot::Snapshot& snapshot, const RankPlan& plan);
/// Fills in the weights, once the cells are there.
void AddWeights(const snapshot::Snapshot& snapshot, const Measures& measures, RankValues& values);

}  // namespace multiproc::merge
