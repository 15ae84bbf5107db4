#include "multiproc/merge/measures.h"

#include "multiproc/merge/replica_plan.h"

namespace multiproc::merge {
namespace {

double SumOfServed(const Measure& measure, std::span<const double> values) {
  const TableLayout& layout = *measure.family->layout;
  ExactSum sum;
  for (const Row& row : layout.rows) {
    for (std::uint32_t offset = 0; offset < layout.CellCount(row); ++offset) {
      const double value = values[measure.family->first + row.first + offset];
      if (!IsAbsent(value) && (layout.PartAt(row, offset) == Part::kSum) == measure.by_sum) sum.Add(value);
    }
  }
  return sum.Value();
}

double SumOfHeld(const snapshot::Snapshot& snapshot, const Measure& measure) {
  const Policy& policy = measure.family->policy;
  const bool drops_some = !policy.dropped() && !policy.by_series.empty();
  ExactSum sum;
  measure.ForEachHeld(snapshot, [&](const snapshot::Shard& shard, std::uint32_t entry) {
    const Labels& labels = shard.entries.labels(entry);
    if (!drops_some || !policy.For(labels).dropped()) sum.Add(shard.entries.values[entry]);
  });
  return sum.Value();
}

}  // namespace

Measure FindMeasure(const RankPlan& plan, const std::string& name) {
  if (const RankFamily* family = plan.Find(name)) return {family};
  const RankFamily* counter = plan.Find(ExposedName(name, Type::kCounter));
  if (counter != nullptr && !counter->is_gauge()) return {counter};
  const auto [stem, part] = SplitSuffix(name);
  const RankFamily* family = part != Part::kBucket ? plan.Find(stem) : nullptr;
  if (family == nullptr || !IsDistribution(family->type())) return {};
  return {.family = family, .by_sum = part == Part::kSum};
}

Measures FindMeasures(const snapshot::Snapshot& snapshot, const RankPlan& plan) {
  Measures measures;
  const auto add = [&](const Across& across) {
    for (const std::string& name : across.weighted_by) {
      Measure measure = FindMeasure(plan, name);
      if (measure.family == nullptr || measure.family->overflow) continue;
      measure.metric = &measure.family->MetricIn(snapshot);
      measures.emplace(name, measure);
    }
  };
  for (const RankFamily& family : plan.families) {
    if (family.policy.across_ranks) add(*family.policy.across_ranks);
    for (const Rule* rule : family.policy.by_series) {
      if (rule->across_ranks) add(*rule->across_ranks);
    }
  }
  return measures;
}

void AddWeights(const snapshot::Snapshot& snapshot, const Measures& measures, RankValues& values) {
  values.weights.reserve(measures.size());
  for (const auto& [name, measure] : measures) {
    const RankFamily& family = *measure.family;
    // What the writers hold would count each replica.
    const bool as_served = family.is_gauge() || (ReplicaPlan::Applies(family.policy) && !family.policy.dropped());
    values.weights.emplace_back(name, as_served ? SumOfServed(measure, values.cells) : SumOfHeld(snapshot, measure));
  }
}

}  // namespace multiproc::merge
