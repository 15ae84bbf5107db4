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
    const std::string* text = shard->entries.keys[holding.entries.back()]->help;
    if (text == nullptr || (leader != nullptr && !Prevails(*shard, *leader))) continue;
    leader = shard;
    help = *text;
  }
  return help;
}

double SumOfPresent(std::span<const double> values) {
  ExactSum sum;
  for (const double value : values) {
    if (!IsAbsent(value)) sum.Add(value);
  }
  return sum.Value();
}

}  // namespace

template <typename Visit>
void RankMerger::ForEachHeld(const Snapshot& snapshot, const Measure& measure, Visit visit) const {
  const snapshot::Metric& metric = *RecipeOf(*measure.family).metric;
  snapshot.ForEachHolderNotDead(metric, [&](const snapshot::Shard& shard, const snapshot::Holding& holding) {
    for (const std::uint32_t entry : holding.entries) {
      if (metric.type == Type::kCounter || (shard.entries.keys[entry]->part == Part::kSum) == measure.by_sum)
        visit(shard, shard.entries.values[entry]);
    }
  });
}

/// Each of the rank's engines with what is its own, for combining several as if they were ranks.
class RankMerger::EngineContributors {
 public:
  EngineContributors(const RankMerger& merger, const Snapshot& snapshot) : now_(merger.now_) {
    const std::size_t count = merger.plan_->engines.ids.size();
    if (count < 2) return;
    engines_.reserve(count);
    while (engines_.size() < count) pointers_.push_back(&engines_.emplace_back(merger, engines_.size()));
    for (const auto& [name, measure] : merger.measures_) {
      merger.ForEachHeld(snapshot, measure, [&, &metric = name](const snapshot::Shard& shard, double value) {
        if (const auto place = merger.plan_->engines.PlaceOf(shard.name.id)) engines_[*place].held[metric].Add(value);
      });
    }
  }

  GaugePlan::Moment moment() const { return {pointers_, now_}; }

 private:
  class Engine final : public Contributor {
   public:
    Engine(const RankMerger& merger, std::size_t index) : merger_(merger), index_(index) {}

    double Weight(const std::string& metric) const override {
      const auto found = held.find(metric);
      return found != held.end() ? found->second.Value() : 0;
    }

    double Value(const std::string& metric, std::string_view identity) const override {
      const RankFamily* family = merger_.plan_->Find(metric);
      const Row* row = family != nullptr && family->is_gauge() ? family->layout->Find(identity) : nullptr;
      return row != nullptr ? merger_.RecipeOf(*family).gauge->EngineValue(row->first, index_, merger_.now_) : kAbsent;
    }

    std::map<std::string_view, ExactSum> held;  ///< Of each measure.

   private:
    const RankMerger& merger_;
    std::size_t index_;
  };

  double now_;
  std::vector<Engine> engines_;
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
  if (!id && !only_zeros_) only_zeros_ = snapshot.HoldsOnlyZeros();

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
  for (const auto& [id, metric] : snapshot.metrics) {
    const auto [place, is_new] = recipes_.try_emplace(id);
    Recipe& recipe = place->second;
    recipe.metric = &metric;
    if (is_new) recipe.policy = rules_->For(ExposedName(metric.name, metric.type), metric.type);
    if (recipe.policy.by_engine()) engine_gauges_.push_back(&metric);
    in_order_.push_back(&recipe);
  }
}

/// A gauge that keeps its writers apart has more rows than the store has cells, so the store's limits do not bound it.
void RankMerger::LimitRowsByWriter(const Snapshot& snapshot, const Engines& engines) {
  constexpr std::size_t kBytesPerRow = 1'200;
  std::vector<std::pair<std::size_t, Recipe*>> gauges;
  for (auto& [id, recipe] : recipes_) {
    recipe.overflow = recipe.metric->overflow;
    if (recipe.metric->type != Type::kGauge || recipe.overflow) continue;
    if (const std::size_t rows = GaugePlan::RowsByWriter({snapshot, *recipe.metric, recipe.policy, engines});
        rows > recipe.metric->cells)
      gauges.emplace_back(rows, &recipe);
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
  LimitRowsByWriter(snapshot, plan->engines);
  cells_ = 0;
  goes_by_time_ = false;
  for (auto& [id, recipe] : recipes_) {
    RankFamily& family = plan->families.emplace_back(PlanFamily(snapshot, plan->engines, recipe));
    family.first = std::exchange(cells_, cells_ + family.layout->cells);
    const RankFamily*& named = plan->by_name[family.name()];
    if (named == nullptr || Prevails(family.leader, named->leader)) named = &family;
    goes_by_time_ = goes_by_time_ || family.policy.max_age;
  }
  plan_ = plan;
  measures_.clear();
  for (const RankFamily& family : plan->families) {
    if (!family.policy.across_ranks) continue;
    for (const std::string& name : family.policy.across_ranks->weighted_by) {
      if (const Measure measure = FindMeasure(name); measure.family != nullptr && !measure.family->overflow)
        measures_.emplace(name, measure);
    }
  }
}

RankFamily RankMerger::PlanFamily(const Snapshot& snapshot, const Engines& engines, Recipe& recipe) {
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
    recipe.gauge.emplace(GaugePlan::Source{snapshot, metric, recipe.policy, engines}, header(), previous);
    family.layout = recipe.gauge->layout();
    family.mode = recipe.gauge->mode();
  } else if (recipe.overflow || recipe.policy.dropped()) {
    recipe.gauge.reset();
    recipe.totals.reset();
    family.layout = std::make_shared<const TableLayout>(header());
  } else {
    if (!recipe.totals || !recipe.totals->IsFor(metric)) {
      const SharedLayout previous = recipe.totals ? recipe.totals->layout() : nullptr;
      recipe.totals.emplace(metric, recipe.policy, header(), previous);
    }
    recipe.totals->SetHelp(help);
    family.layout = recipe.totals->layout();
  }
  return family;
}

void RankMerger::Evaluate(const Snapshot& snapshot, double now) {
  now_ = now;
  const auto values = std::make_shared<RankValues>(RankValues{.cells = std::vector<double>(cells_)});
  const auto cells_of = [&](const RankFamily& family) {
    return std::span(values->cells).subspan(family.first, family.layout->cells);
  };
  const EngineContributors engines(*this, snapshot);
  for (const RankFamily& family : plan_->families) {
    const Recipe& recipe = RecipeOf(family);
    if (recipe.gauge) recipe.gauge->Evaluate(engines.moment(), cells_of(family));
    if (recipe.totals) recipe.totals->Evaluate(*snapshot.totals, cells_of(family));
  }
  values->weights.reserve(measures_.size());
  for (const auto& [name, measure] : measures_) {
    const bool is_gauge = measure.family->is_gauge();
    ExactSum held;
    if (!is_gauge)
      ForEachHeld(snapshot, measure, [&](const snapshot::Shard& /*shard*/, double value) { held.Add(value); });
    values->weights.emplace_back(name, is_gauge ? SumOfPresent(cells_of(*measure.family)) : held.Value());
  }
  values_ = values;
}

Trace RankMerger::Explain(const Snapshot& snapshot, const RankFamily& family, const TraceRequest& request) const {
  CHECK(snapshot.serial == serial_ && snapshot.writes == writes_ && values_ != nullptr);
  if (family.overflow || family.policy.dropped()) return {};
  const Recipe& recipe = RecipeOf(family);
  if (recipe.totals)
    return recipe.totals->Explain(*recipe.metric, std::span(values_->cells).subspan(family.first), request);
  const EngineContributors engines(*this, snapshot);
  return GaugePlan::Explain({snapshot, *recipe.metric, recipe.policy, plan_->engines}, *family.layout, engines.moment(),
                            request);
}

const RankMerger::Recipe& RankMerger::RecipeOf(const RankFamily& family) const {
  const auto index = static_cast<std::size_t>(&family - plan_->families.data());
  CHECK(index < in_order_.size());
  return *in_order_[index];
}

RankMerger::Measure RankMerger::FindMeasure(const std::string& name) const {
  if (const RankFamily* family = plan_->Find(name)) return {family};
  const RankFamily* counter = plan_->Find(ExposedName(name, Type::kCounter));
  if (counter != nullptr && !counter->is_gauge()) return {counter};
  for (const Part part : {Part::kCount, Part::kSum}) {
    if (!name.ends_with(Suffix(part))) continue;
    const RankFamily* family = plan_->Find(name.substr(0, name.rfind('_')));
    if (family != nullptr && !family->is_gauge() && family->type() != Type::kCounter)
      return {family, part == Part::kSum};
  }
  return {};
}

}  // namespace multiproc::merge
