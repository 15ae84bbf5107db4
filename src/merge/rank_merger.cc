#include "multiproc/merge/rank_merger.h"

#include <algorithm>
#include <ranges>

#include "multiproc/base/check.h"

namespace multiproc::merge {
namespace {

using snapshot::Snapshot;

std::string_view ChooseHelp(const snapshot::Metric& metric) {
  if (metric.helps.empty()) return "Multiprocess metric";
  std::string_view help = metric.helps.begin()->first;
  if (metric.helps.size() == 1) return help;
  const snapshot::Shard* leader = nullptr;
  for (const auto& [shard, holding] : metric.holders) {
    const std::string* text = shard->entries.keys[holding.entries.back()]->form->help;
    if (text == nullptr || (leader != nullptr && !Prevails(*shard, *leader))) continue;
    leader = shard;
    help = *text;
  }
  return help;
}

}  // namespace

/// Each of the rank's engines with what is its own, for combining several as if they were ranks.
class RankMerger::EngineContributors {
 public:
  EngineContributors(const RankMerger& merger, const Snapshot& snapshot) : now_(merger.now_) {
    const std::size_t count = merger.plan_->engines.ids.size();
    if (count < 2) return;
    engines_.reserve(count);
    while (engines_.size() < count) pointers_.push_back(&engines_.emplace_back(merger, engines_.size()));
    for (const auto& [name, measure] : merger.measures_) {
      measure.ForEachHeld(snapshot, [&, &metric = name](const snapshot::Shard& shard, std::uint32_t entry) {
        if (const auto place = merger.plan_->engines.PlaceOf(shard.name.id))
          engines_[*place].held[metric].Add(shard.entries.values[entry]);
      });
    }
  }

  GaugePlan::Moment moment() const { return {pointers_, now_}; }

 private:
  class EngineContributor final : public Contributor {
   public:
    EngineContributor(const RankMerger& merger, std::size_t index) : merger_(merger), index_(index) {}

    double Weight(const std::string& metric) const override {
      const auto found = held.find(metric);
      return found != held.end() ? found->second.Value() : 0;
    }

    double Value(const std::string& metric, const Labels& identity) const override {
      const RankFamily* family = merger_.plan_->Find(metric);
      if (family == nullptr) return kAbsent;
      const GaugePlan* gauge = merger_.RecipeOf(*family).gauge.get();
      const Row* row = gauge != nullptr ? gauge->layout()->Find(identity) : nullptr;
      return row != nullptr ? gauge->EngineValue(row->first, index_, merger_.now_) : kAbsent;
    }

    std::map<std::string_view, ExactSum> held;  ///< Of each measure.

   private:
    const RankMerger& merger_;
    std::size_t index_;
  };

  double now_;
  std::vector<EngineContributor> engines_;
  std::vector<const Contributor*> pointers_;
};

MergedRank RankMerger::Merge(const Snapshot& snapshot, RankId id, std::string origin, double now) {
  const bool restructured = std::exchange(serial_, snapshot.serial) != snapshot.serial;
  if (restructured) FollowMetrics(snapshot);
  Engines engines = FindEngines(snapshot, marker_, engine_gauges_);
  const bool replanned = restructured || engines != plan_->engines;
  if (replanned) Plan(snapshot, std::move(engines));
  if (replanned || writes_ != snapshot.writes) {
    writes_ = snapshot.writes;
    values_.reset();
    only_zeros_.reset();
  }
  if (snapshot.totals && (!values_ || goes_by_time_)) Evaluate(snapshot, now);
  if (!id && !only_zeros_) only_zeros_ = HoldsOnlyZeros(snapshot);

  MergedRank merged;
  merged.id = id;
  merged.origin = std::move(origin);
  merged.shards = snapshot.shard_tally;
  merged.writers = snapshot.writer_tally;
  merged.only_zeros = !id && *only_zeros_;
  merged.plan = plan_;
  if (snapshot.totals) merged.values = values_;
  return merged;
}

void RankMerger::FollowMetrics(const Snapshot& snapshot) {
  std::erase_if(recipes_, [&](const auto& recipe) { return !snapshot.metrics.contains(recipe.first); });
  in_order_.clear();
  engine_gauges_.clear();
  marker_ = snapshot.Find(rules_->engine_marker, Type::kGauge);
  const auto follow = [&](const snapshot::Metric& metric) {
    const auto [place, is_new] = recipes_.try_emplace({metric.name, metric.type});
    FamilyPlanner& recipe = place->second;
    const Mode written = metric.type == Type::kGauge ? snapshot.LeaderOf(metric).name.mode : Mode();
    if (is_new || written != recipe.written)
      recipe = {.written = written, .policy = rules_->For(ExposedName(metric.name, metric.type), metric.type, written)};
    recipe.metric = &metric;
    if (recipe.policy.by_engine()) engine_gauges_.push_back(&metric);
    in_order_.push_back(&recipe);
  };
  if (only_ == nullptr) {
    std::ranges::for_each(snapshot.metrics | std::views::values, follow);
  } else {
    for (const snapshot::Metric* metric : FindNamed(snapshot.metrics, *only_)) follow(*metric);
  }
}

bool RankMerger::HoldsOnlyZeros(const Snapshot& snapshot) const {
  if (only_ == nullptr) return snapshot.HoldsOnlyZeros();
  return std::ranges::none_of(in_order_, [](const FamilyPlanner* recipe) {
    return recipe->overflow || std::ranges::any_of(recipe->metric->holders, [](const auto& holder) {
             return HasSet(*holder.first, holder.second);
           });
  });
}

void RankMerger::FindChangedGauges(const Snapshot& snapshot, const Engines& engines) {
  const bool same_engines = plan_ && plan_->engines == engines;
  for (auto& [id, recipe] : recipes_) {
    const snapshot::Metric& metric = *recipe.metric;
    if (metric.type != Type::kGauge || metric.overflow) continue;
    const bool borrows_times = recipe.policy.times_from || recipe.policy.MaySet(&Rule::times_from);
    recipe.gauge_is_current = std::exchange(recipe.holders_serial, metric.holders_serial) == metric.holders_serial &&
                              recipe.gauge && same_engines && !borrows_times;
    if (!recipe.gauge_is_current)
      recipe.rows_by_writer = GaugePlan::RowsByWriter({snapshot, metric, recipe.policy, engines});
  }
}

/// A gauge that keeps its writers apart has more rows than the store has cells, so the store's limits do not bound it.
void RankMerger::LimitRowsByWriter(const Snapshot& snapshot) {
  constexpr std::size_t kBytesPerRow = 600;
  std::vector<std::pair<std::size_t, FamilyPlanner*>> gauges;
  for (auto& [id, recipe] : recipes_) {
    recipe.overflow = recipe.metric->overflow;
    if (!recipe.overflow && recipe.rows_by_writer > recipe.metric->cells)
      gauges.emplace_back(recipe.rows_by_writer, &recipe);
  }
  std::ranges::stable_sort(gauges, {}, [](const auto& gauge) { return gauge.first; });
  std::size_t total = 0;
  for (const auto& [rows, recipe] : gauges) {
    total += rows;
    const auto leave_out = [&, &rows = rows, &recipe = recipe](Limit limit) {
      recipe->overflow = {limit, rows, {"pid", recipe->metric->holders.size()}};
    };
    if (total * kBytesPerRow > snapshot.spare_memory) leave_out(Limit::kMemory);
    if (total > limits_.series_held()) leave_out(Limit::kSeries);
  }
}

void RankMerger::Plan(const Snapshot& snapshot, Engines engines) {
  const auto plan = std::make_shared<RankPlan>(RankPlan{.rules = rules_, .engines = std::move(engines)});
  plan->families.reserve(recipes_.size());
  FindChangedGauges(snapshot, plan->engines);
  LimitRowsByWriter(snapshot);
  goes_by_time_ = false;
  for (auto& [id, recipe] : recipes_) {
    plan->families.push_back(PlanFamily(snapshot, plan->engines, recipe));
    if (!recipe.gauge) continue;
    goes_by_time_ = goes_by_time_ || recipe.gauge->goes_by_time();
    if (recipe.replicas)
      plan->replicated_along.insert(recipe.replicas->varying().begin(), recipe.replicas->varying().end());
  }
  plan->Arrange();
  plan_ = plan;
  measures_ = FindMeasures(snapshot, *plan);
}

RankFamily RankMerger::PlanFamily(const Snapshot& snapshot, const Engines& engines, FamilyPlanner& recipe) {
  const snapshot::Metric& metric = *recipe.metric;
  RankFamily family{.policy = recipe.policy,
                    .overflow = recipe.overflow,
                    .leader = snapshot.LeaderOf(metric),
                    .newest = *metric.newest_holder,
                    .place_in_newest = metric.holders.at(metric.newest_holder).entries.front()};
  std::ranges::copy(metric.bucket_layouts | std::views::keys, std::back_inserter(family.bucket_layouts));

  const std::string_view help = ChooseHelp(metric);
  const auto header = [&] {
    return TableLayout{ExposedName(metric.name, metric.type), metric.type, std::string(help)};
  };
  if (metric.type == Type::kGauge && !recipe.overflow) {
    const SharedLayout previous = recipe.gauge ? recipe.gauge->layout() : nullptr;
    if (!recipe.fixed) recipe.fixed = std::make_unique<FixedValues>();
    if (!previous || !recipe.gauge_is_current || previous->help != help) {
      recipe.gauge.reset();  // So that a large gauge is not planned twice over.
      recipe.gauge = std::make_unique<GaugePlan>(GaugeSource{snapshot, metric, recipe.policy, engines}, header(),
                                                 previous, *recipe.fixed);
    }
    family.layout = recipe.gauge->layout();
    family.mode = recipe.gauge->mode();
    family.has_times = recipe.gauge->has_times();
  } else if (recipe.overflow || recipe.policy.dropped()) {
    recipe.gauge.reset();
    recipe.fixed.reset();
    recipe.totals.reset();
    recipe.replicas.reset();
    family.layout = std::make_shared<const TableLayout>(header());
    return family;
  } else {
    if (!recipe.totals || !recipe.totals->CatchUp(metric, recipe.policy)) {
      const SharedLayout previous = recipe.totals ? recipe.totals->layout() : nullptr;
      recipe.totals.emplace(metric, recipe.policy, header(), previous);
    }
    recipe.totals->SetHelp(help);
    family.layout = recipe.totals->layout();
  }
  if (ReplicaPlan::Applies(recipe.policy)) {
    const SharedLayout previous = recipe.replicas ? recipe.replicas->layout() : nullptr;
    const auto live = recipe.gauge ? recipe.gauge->FindLiveRows() : recipe.totals->FindLiveRows(snapshot, metric);
    recipe.replicas = std::make_unique<ReplicaPlan>(family.layout, live, recipe.policy, previous);
    family.layout = recipe.replicas->layout();
  }
  return family;
}

void RankMerger::Evaluate(const Snapshot& snapshot, double now) {
  now_ = now;
  const auto values = std::make_shared<RankValues>(RankValues{.cells = std::vector<double>(plan_->value_count)});
  const EngineContributors engines(*this, snapshot);
  for (const RankFamily& family : plan_->families)
    EvaluateFamily(snapshot, RecipeOf(family), family, engines.moment(), *values);
  AddWeights(snapshot, measures_, std::nullopt, *values);
  values_ = values;
}

void RankMerger::EvaluateFamily(const Snapshot& snapshot, const FamilyPlanner& recipe, const RankFamily& family,
                                const GaugePlan::Moment& moment, RankValues& values) {
  if (!recipe.gauge && !recipe.totals) return;
  const std::span own = std::span(values.cells).subspan(family.first, family.value_count());
  const TableLayout& all = recipe.gauge ? *recipe.gauge->layout() : *recipe.totals->layout();
  std::vector<double> replicas(recipe.replicas ? all.cells * (family.has_times ? 2 : 1) : 0);
  const std::span merged = recipe.replicas ? std::span(replicas) : own;
  if (recipe.totals) {
    recipe.totals->Evaluate(*snapshot.totals, merged);
    if (!recipe.replicas) return;
    std::vector<Labels> held_back = recipe.replicas->EvaluateTotals(merged, own);
    if (!held_back.empty()) values.held_back[family.name()] = std::move(held_back);
    return;
  }
  recipe.gauge->Evaluate(moment, merged.first(all.cells), merged.subspan(all.cells));
  if (recipe.replicas) {
    recipe.replicas->EvaluateGauge({&all, merged.first(all.cells), merged.subspan(all.cells)},
                                   own.first(family.layout->cells), own.subspan(family.layout->cells));
  }
}

Trace RankMerger::Explain(const Snapshot& snapshot, const RankFamily& family, const CellFilter& wants,
                          std::size_t limit) const {
  CHECK(snapshot.serial == serial_ && snapshot.writes == writes_ && values_ != nullptr);
  if (family.overflow || family.policy.dropped()) return {};
  const TableLayout& layout = *family.layout;
  const ReplicaPlan* replicas = RecipeOf(family).replicas.get();
  const CellFilter of_writers = replicas != nullptr ? replicas->Widen(wants) : wants;

  const auto stored = std::span(values_->cells).subspan(family.first, layout.cells);
  std::vector<double> values(stored.begin(), stored.end());
  Accumulate(layout, values);
  const LargestCells largest = FindLargest({&layout, values}, of_writers, limit);
  std::optional<Labels> looked_up;
  const Row* served = nullptr;
  Trace trace = TraceAll(snapshot, family, [&](const Row& row, std::uint32_t offset) {
    if (std::exchange(looked_up, row.labels) != row.labels)
      served = replicas != nullptr ? replicas->RowFor(row.labels) : layout.Find(IdentityOf(row.labels));
    if (served == nullptr) return of_writers(row, offset);
    return std::ranges::binary_search(largest.cells, layout.CellLike(*served, row, offset), {},
                                      &LargestCells::RowCell::place);
  });
  // Dead writers may have left thousands of series that are not served.
  std::ranges::stable_partition(trace.series, [](const TracedSeries& series) { return !IsAbsent(series.value); });
  const std::size_t shown = std::min(trace.series.size(), limit);
  trace.omitted = largest.omitted + trace.series.size() - shown;
  trace.series.resize(shown);
  return trace;
}

Trace RankMerger::TraceAll(const Snapshot& snapshot, const RankFamily& family, const CellFilter& wants) const {
  const FamilyPlanner& recipe = RecipeOf(family);
  Trace trace;
  if (recipe.totals) {
    std::vector<double> values(recipe.totals->layout()->cells);
    recipe.totals->Evaluate(*snapshot.totals, values);
    trace = recipe.totals->Explain(*recipe.metric, values, wants);
  } else {
    const EngineContributors engines(*this, snapshot);
    trace = GaugePlan::Explain({snapshot, *recipe.metric, recipe.policy, plan_->engines}, *family.layout,
                               engines.moment(), wants);
  }
  return recipe.replicas ? recipe.replicas->Fold(std::move(trace)) : trace;
}

const RankMerger::FamilyPlanner& RankMerger::RecipeOf(const RankFamily& family) const {
  const auto index = static_cast<std::size_t>(&family - plan_->families.data());
  CHECK(index < in_order_.size());
  return *in_order_[index];
}

}  // namespace multiproc::merge
