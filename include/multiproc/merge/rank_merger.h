#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/merge/merged_rank.h"
#include "multiproc/merge/totals_plan.h"

namespace multiproc::merge {

/// Merges the writers in successive snapshots of one set of shards. It keeps its plans from one to the next, and does
/// no I/O. For one thread at a time.
class RankMerger {
 public:
  explicit RankMerger(std::shared_ptr<const rules::RuleSet> rules, const Limits& limits = {})
      : rules_(std::move(rules)), limits_(limits) {}

  /// `now`, in Unix seconds, is what `max_age` goes by.
  MergedRank Merge(const snapshot::Snapshot& snapshot, RankId id, std::string origin, double now);

  /// How the last `Merge`, which must have been of this snapshot and had totals, came to one of its families.
  Trace Explain(const snapshot::Snapshot& snapshot, const RankFamily& family, const TraceRequest& request) const;

  const std::shared_ptr<const rules::RuleSet>& rules() const { return rules_; }

 private:
  class EngineContributors;

  /// What it takes to evaluate a family. It points into the snapshot.
  struct Recipe {
    const snapshot::Metric* metric = nullptr;
    rules::Policy policy;
    std::optional<GaugePlan> gauge;
    std::optional<TotalsPlan> totals;
    std::optional<snapshot::Overflow> overflow;
  };
  /// What a name in `weighted_by` stands for.
  struct Measure {
    const RankFamily* family = nullptr;
    bool by_sum = false;  ///< Otherwise a summary or a histogram weighs its count.
  };

  void FollowMetrics(const snapshot::Snapshot& snapshot);
  void Plan(const snapshot::Snapshot& snapshot, Engines engines);
  void LimitRowsByWriter(const snapshot::Snapshot& snapshot, const Engines& engines);
  static RankFamily PlanFamily(const snapshot::Snapshot& snapshot, const Engines& engines, Recipe& recipe);
  void Evaluate(const snapshot::Snapshot& snapshot, double now);

  const Recipe& RecipeOf(const RankFamily& family) const;
  Measure FindMeasure(const std::string& name) const;
  /// Calls `visit` with each value that a writer who is not dead holds of it, and with that writer's shard.
  template <typename Visit>
  void ForEachHeld(const snapshot::Snapshot& snapshot, const Measure& measure, Visit visit) const;

  std::shared_ptr<const rules::RuleSet> rules_;
  Limits limits_;

  // As of the snapshot's serial.
  std::uint64_t serial_ = 0;
  std::map<snapshot::MetricId, Recipe> recipes_;
  std::vector<const Recipe*> in_order_;  ///< One for each of the plan's families.
  const snapshot::Metric* marker_ = nullptr;
  std::vector<const snapshot::Metric*> engine_gauges_;

  // Also as of the engines.
  std::shared_ptr<const RankPlan> plan_;
  std::map<std::string_view, Measure> measures_;
  std::size_t cells_ = 0;
  bool goes_by_time_ = false;

  // Also as of the snapshot's writes. Each is worked out when first needed.
  std::uint64_t writes_ = 0;
  std::shared_ptr<const RankValues> values_;
  std::optional<bool> only_zeros_;
  double now_ = 0;
};

}  // namespace multiproc::merge
