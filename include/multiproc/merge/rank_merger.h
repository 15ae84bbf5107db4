#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/merge/merged_rank.h"
#include "multiproc/merge/totals_plan.h"

namespace multiproc::merge {

/// Merges the writers in successive snapshots of one rank, and counts replicas once. It plans and evaluates a family
/// when a snapshot has it current, keeps its plans from one to the next, and does no I/O. For one thread at a time.
class RankMerger {
 public:
  /// It must be the only one to use `changes`, which must outlast it.
  RankMerger(std::shared_ptr<const RuleSet> rules, ChangeLog& changes, const Limits& limits = {})
      : rules_(std::move(rules)), changes_(changes), limits_(limits) {}

  /// `now` is in Unix seconds. Every snapshot that has an `only` must have the same.
  MergedRank Merge(const snapshot::Snapshot& snapshot, std::shared_ptr<const roster::Roster> roster, std::string origin,
                   double now);

  /// How the last `Merge`, which must have been of all of this snapshot, came to one of its families.
  /// It traces the `limit` largest of the series that are wanted.
  Trace Explain(const snapshot::Snapshot& snapshot, const RankFamily& family, const CellFilter& wants,
                std::size_t limit) const;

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
    std::unique_ptr<AgePlan> ages;
    std::optional<snapshot::Overflow> overflow;
  };

  /// The merge of some of the families, and what it was made from.
  struct MergeResult {
    std::uint64_t generation = 0;
    std::shared_ptr<const RankPlan> plan;
    std::vector<const FamilyPlanner*> planners;  ///< One for each of the plan's families.
    Measures measures;
    bool goes_by_time = false;
    double start_of_run = 0;  ///< If it does.
    std::uint64_t writes = 0;
    double now = 0;
    std::shared_ptr<const RankValues> values;
    bool only_zeros = false;

    const FamilyPlanner& PlannerOf(const RankFamily& family) const {
      return *planners.at(&family - plan->families.data());
    }
  };

  void FollowMetrics(const snapshot::Snapshot& snapshot, const roster::Engines& engines);
  void LimitRowsByWriter(const snapshot::Snapshot& snapshot);
  MergeResult Plan(const snapshot::Snapshot& snapshot);
  GaugeSource SourceOf(const snapshot::Snapshot& snapshot, const FamilyPlanner& planner) const {
    return {snapshot, *planner.metric, planner.policy, engines_, changes_};
  }
  RankFamily PlanFamily(const snapshot::Snapshot& snapshot, FamilyPlanner& planner);
  void Evaluate(const snapshot::Snapshot& snapshot, bool may_be_launcher, MergeResult& result);
  static void EvaluateFamily(const snapshot::Snapshot& snapshot, const FamilyPlanner& planner, const RankFamily& family,
                             const GaugePlan::Moment& moment, RankValues& values);
  Trace TraceAll(const snapshot::Snapshot& snapshot, const RankFamily& family, const CellFilter& wants) const;

  std::shared_ptr<const RuleSet> rules_;
  ChangeLog& changes_;
  Limits limits_;
  std::uint64_t serial_ = 0;
  roster::Engines engines_;
  std::uint64_t generation_ = 0;  ///< Changes with those two.
  std::map<snapshot::MetricId, FamilyPlanner> planners_;
  MergeResult of_all_;
  MergeResult of_some_;
};

}  // namespace multiproc::merge
