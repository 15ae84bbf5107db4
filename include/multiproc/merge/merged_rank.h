#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/labels.h"
#include "multiproc/merge/gauge_plan.h"

namespace multiproc::merge {

// The result of merging one rank's writers. It never changes and points into no snapshot, so any thread may use it
// while the rank is refreshed again.

/// A metric, merged over the writers of one rank. Its buckets are not cumulative.
struct RankFamily {
  SharedLayout layout;             ///< Without rows if it overflows, or for totals that are dropped.
  std::size_t first = 0;           ///< Where its cells start among the rank's values.
  bool has_times = false;          ///< It is a gauge whose cells are followed by the time of each.
  bool has_writer_labels = false;  ///< As in its metric.
  Policy policy;
  ModeChoice mode;                            ///< For a gauge.
  std::vector<std::uint64_t> bucket_layouts;  ///< A hash for each set of buckets that its writers use.
  std::optional<snapshot::Overflow> overflow;
  snapshot::ShardInfo leader;  ///< The shard whose word counts in a conflict.
  snapshot::ShardInfo newest;
  std::uint32_t place_in_newest = 0;  ///< Its first entry there.

  const std::string& name() const { return layout->name; }
  Type type() const { return layout->type; }
  std::size_t value_count() const { return std::size_t{layout->cells} * (has_times ? 2 : 1); }
  bool is_gauge() const { return type() == Type::kGauge; }
  /// As its writers declared it.
  std::string_view metric_name() const { return BaseName(name(), type()); }
  /// `snapshot` must be the one that it was merged from.
  const snapshot::Metric& MetricIn(const snapshot::Snapshot& snapshot) const {
    return snapshot.metrics.at({std::string(metric_name()), type()});
  }
};

/// All of a merged rank but its values, which is what seldom changes.
struct RankPlan {
  std::shared_ptr<const RuleSet> rules;  ///< What the policies point into.
  roster::Engines engines;
  std::vector<RankFamily> families;  ///< By metric name, then type.
  boost::unordered_flat_map<std::string_view, const RankFamily*, std::hash<std::string_view>> by_name;
  std::size_t value_count = 0;
  std::set<std::string> replicated_along;  ///< The labels in which live replicas of some gauge differ.
  bool goes_by_changes = false;            ///< The order in which some gauge's writers change it decides its value.
  std::uint64_t serial = NextSerial();

  /// Gives the families their places among the values, and indexes them.
  void Arrange();
  /// By exposed name. Null if there is none.
  const RankFamily* Find(std::string_view name) const;
};

struct RankValues {
  std::vector<double> cells;
  /// For each metric that a family here is weighted by. The names are the rules' own.
  std::vector<std::pair<std::string_view, double>> weights;
  /// By family, the rows in which a dead replica hides the counts of a live one.
  std::map<std::string, std::vector<Labels>> held_back;
  /// For each family that has a `max_age`, as `AgePlan` gives them. Their values stay, and only views leave them out.
  std::map<const RankFamily*, std::vector<bool>> ended;

  /// Its buckets are not cumulative.
  Table TableOf(const RankFamily& family) const;
};

class MergedRank final : public Contributor {
 public:
  RankId id;
  std::string origin;       ///< Where its shards are, for messages.
  bool only_zeros = false;  ///< It is a root with a directory to itself, and nothing that was merged is other than 0.
  std::shared_ptr<const roster::Roster> roster;
  std::shared_ptr<const RankPlan> plan;
  std::shared_ptr<const RankValues> values;

  /// Whether a view would lay the two out alike.
  bool HasSamePlan(const MergedRank& other) const;

  std::span<const double> ValuesOf(const RankFamily& family) const;
  /// How many of its series have a value, and have not ended.
  std::size_t CountServed(const RankFamily& family) const;
  double Weight(const std::string& metric) const override;
  double Value(const std::string& metric, const Labels& identity) const override;
};

/// Those of `ranks`, which are in order, that have this id: one or none.
std::span<const MergedRank> RanksWithId(std::span<const MergedRank> ranks, RankId id);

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

/// The few families that someone who typed `wanted` may have meant, the likeliest first. `others` are the names of
/// families that are in no shard.
std::vector<std::string> SuggestFamilies(std::string_view wanted, std::span<const MergedRank> ranks,
                                         const std::set<std::string>& others = {});

}  // namespace multiproc::merge
