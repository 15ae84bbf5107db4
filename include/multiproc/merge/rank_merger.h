#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/merge/measures.h"
#include "multiproc/merge/replica_plan.h"
#include "multiproc/merge/totals_plan.h"

namespace multiproc::merge {

/// Merges the writers in successive snapshots of one set of shards, and counts replicas once. It keeps its plans from
/// one to the next, and does no I/O. For one thread at a time.
class RankMerger {
 public:
  /// With `only`, which must last as long as `rules`, it sees no other metrics.
  explicit RankMerger(std::shared_ptr<const RuleSet> rules, const Limits& limits = {},
                      const snapshot::Names* only = nullptr)
      : rules_(std::move(rules)), limits_(limits), only_(only) {}

  /// `now`, in Unix seconds, is what `max_age` goes by.
  MergedRank Merge(const snapshot::Snapshot& snapshot, RankId id, std::string origin, double now);

  /// How the last `Merge`, which must have been of this snapshot and had totals, came to one of its families.
  /// It traces the `limit` largest of the series that are wanted.
  Trace Explain(const snapshot::Snapshot& snapshot, const RankFamily& family, const CellFilter& wants,
                std::size_t limit) const;

  const std::shared_ptr<const RuleSet>& rules() const { return rules_; }

 private:
  class EngineContributors;

  /// What it takes to evaluate a family. It points into the snapshot.
  struct FamilyPlanner {
    const snapshot::Metric* metric = nullptr;
    Mode written;  ///< What the policy was chosen for.
    Policy policy;
    std::uint64_t holders_serial = 0;  ///< The metric's, when `rows_by_writer` and `gauge` were last checked.
    std::size_t rows_by_writer = 0;
    std::unique_ptr<GaugePlan> gauge;
    std::unique_ptr<FixedValues> fixed;
    bool gauge_is_current = false;
    std::optional<TotalsPlan> totals;
    std::unique_ptr<ReplicaPlan> replicas;
    std::optional<snapshot::Overflow> overflow;
  };

  void FollowMetrics(const snapshot::Snapshot& snapshot);
  void Plan(const snapshot::Snapshot& snapshot, Engines engines);
  void FindChangedGauges(const snapshot::Snapshot& snapshot, const Engines& engines);
  void LimitRowsByWriter(const snapshot::Snapshot& snapshot);
  static RankFamily PlanFamily(const snapshot::Snapshot& snapshot, const Engines& engines, FamilyPlanner& recipe);
  void Evaluate(const snapshot::Snapshot& snapshot, double now);

  static void EvaluateFamily(const snapshot::Snapshot& snapshot, const FamilyPlanner& recipe, const RankFamily& family,
                             const GaugePlan::Moment& moment, RankValues& values);
  Trace TraceAll(const snapshot::Snapshot& snapshot, const RankFamily& family, const CellFilter& wants) const;
  bool HoldsOnlyZeros(const snapshot::Snapshot& snapshot) const;

  const FamilyPlanner& RecipeOf(const RankFamily& family) const;

  std::shared_ptr<const RuleSet> rules_;
  Limits limits_;
  const snapshot::Names* only_;

  // As of the snapshot's serial.
  std::uint64_t serial_ = 0;
  std::map<snapshot::MetricId, FamilyPlanner> recipes_;
  std::vector<const FamilyPlanner*> in_order_;  ///< One for each of the plan's families.
  const snapshot::Metric* marker_ = nullptr;
  std::vector<const snapshot::Metric*> engine_gauges_;

  // Also as of the engines.
  std::shared_ptr<const RankPlan> plan_;
  Measures measures_;
  bool goes_by_time_ = false;

  // Also as of the snapshot's writes. Each is worked out when first needed.
  std::uint64_t writes_ = 0;
  std::shared_ptr<const RankValues> values_;
  std::optional<bool> only_zeros_;
  double now_ = 0;
};

}  // namespace multiproc::merge
