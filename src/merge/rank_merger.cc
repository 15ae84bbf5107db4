#include "multiproc/merge/rank_merger.h"

#include <algorithm>
#include <ranges>

#include "multiproc/base/result.h"

namespace multiproc::merge {
namespace {

using snapshot::Snapshot;

bool HoldsOnlyZeros(const snapshot::Metric& metric) {
  return !metric.overflow && std::ranges::all_of(metric.holders, [](const auto& holder) {
    const std::vector<double>& values = holder.first->entries.values;
    return std::ranges::all_of(holder.second.entries, [&](std::uint32_t entry) { return values[entry] == 0; });
  });
}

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
  EngineContributors(const MergeResult& result, const Snapshot& snapshot) : now_(result.now) {
    const std::size_t count = result.plan->engines.ids.size();
    if (count < 2) return;
    engines_.reserve(count);
    while (engines_.size() < count) pointers_.push_back(&engines_.emplace_back(result, engines_.size()));
    for (const auto& [name, measure] : result.measures) {
      measure.ForEachHeld(snapshot, [&, &metric = name](const snapshot::Shard& shard, std::uint32_t entry) {
        if (const auto place = result.plan->engines.PlaceOf(shard.name.id))
          engines_[*place].held[metric].Add(shard.entries.values[entry]);
      });
    }
  }

  GaugePlan::Moment moment() const { return {pointers_, now_}; }

 private:
  class EngineContributor final : public Contributor {
   public:
    EngineContributor(const MergeResult& result, std::size_t index) : result_(result), index_(index) {}

    double Weight(const std::string& metric) const override {
      const auto found = held.find(metric);
      return found != held.end() ? found->second.Value() : 0;
    }

    double Value(const std::string& metric, const Labels& identity) const override {
      const RankFamily* family = result_.plan->Find(metric);
      if (family == nullptr) return kAbsent;
      const GaugePlan* gauge = result_.PlannerOf(*family).gauge.get();
      const Row* row = gauge != nullptr ? gauge->layout()->Find(identity) : nullptr;
      return row != nullptr ? gauge->EngineValue(row->first, index_, result_.now) : kAbsent;
    }

    std::map<std::string_view, ExactSum> held;  ///< Of each measure.

   private:
    const MergeResult& result_;
    std::size_t index_;
  };

  double now_;
  std::vector<EngineContributor> engines_;
  std::vector<const Contributor*> pointers_;
};

MergedRank RankMerger::Merge(const Snapshot& snapshot, std::shared_ptr<const roster::Roster> roster, std::string origin,
                             double now) {
  if (serial_ != snapshot.serial || engines_ != roster->engines) FollowMetrics(snapshot, roster->engines);
  MergeResult& result = snapshot.only == nullptr ? of_all_ : of_some_;
  if (result.generation != generation_) result = Plan(snapshot);
  if (!result.values || result.writes != snapshot.writes || result.goes_by_time) {
    result.now = now;
    Evaluate(snapshot, !roster->place.rank, result);
  }
  MergedRank merged;
  merged.id = roster->place.rank;
  merged.origin = std::move(origin);
  merged.only_zeros = result.only_zeros && !merged.id && !roster->place.has_label_ranks;
  merged.roster = std::move(roster);
  merged.plan = result.plan;
  merged.values = result.values;
  return merged;
}

/// It covers every family, so that the limits leave out the same ones whichever are asked for.
void RankMerger::FollowMetrics(const Snapshot& snapshot, const roster::Engines& engines) {
  const bool same_engines = engines_ == engines;
  serial_ = snapshot.serial;
  engines_ = engines;
  ++generation_;
  std::erase_if(planners_, [&](const auto& planner) { return !snapshot.metrics.contains(planner.first); });
  for (const auto& [id, metric] : snapshot.metrics) {
    const auto [place, is_new] = planners_.try_emplace(id);
    FamilyPlanner& planner = place->second;
    const Mode written = metric.type == Type::kGauge ? snapshot.LeaderOf(metric).name.mode : Mode();
    if (is_new || written != planner.written) {
      planner = {.written = written,
                 .policy = rules_->For(ExposedName(metric.name, metric.type), metric.type, written)};
      planner.policy.rank_labels = snapshot.rank_labels;
    }
    planner.metric = &metric;
    if (metric.type != Type::kGauge || metric.overflow) continue;
    const bool borrows_times = planner.policy.times_from || planner.policy.MaySet(&Rule::times_from);
    if (planner.holders_serial == metric.holders_serial && same_engines && !borrows_times) continue;
    planner.holders_serial = metric.holders_serial;
    planner.gauge_is_current = false;
    planner.rows_by_writer = GaugePlan::RowsByWriter(SourceOf(snapshot, planner));
  }
  LimitRowsByWriter(snapshot);
}

/// A gauge that keeps its writers apart has more rows than the store has cells, so the store's limits do not bound it.
void RankMerger::LimitRowsByWriter(const Snapshot& snapshot) {
  constexpr std::size_t kBytesPerRow = 600;
  std::vector<std::pair<std::size_t, FamilyPlanner*>> gauges;
  for (auto& [id, planner] : planners_) {
    planner.overflow = planner.metric->overflow;
    if (!planner.overflow && planner.rows_by_writer > planner.metric->cells)
      gauges.emplace_back(planner.rows_by_writer, &planner);
  }
  std::ranges::stable_sort(gauges, {}, [](const auto& gauge) { return gauge.first; });
  std::size_t total = 0;
  for (const auto& [rows, planner] : gauges) {
    total += rows;
    const auto leave_out = [&, &rows = rows, &planner = planner](Limit limit) {
      planner->overflow = {limit, rows, {"pid", planner->metric->holders.size()}};
    };
    if (total * kBytesPerRow > snapshot.spare_memory) leave_out(Limit::kMemory);
    if (total > limits_.series_held()) leave_out(Limit::kSeries);
  }
}

RankMerger::MergeResult RankMerger::Plan(const Snapshot& snapshot) {
  const auto plan = std::make_shared<RankPlan>(RankPlan{.rules = rules_, .engines = engines_});
  MergeResult result{generation_, plan};
  const auto add = [&](FamilyPlanner& planner) {
    plan->families.push_back(PlanFamily(snapshot, planner));
    result.planners.push_back(&planner);
    result.goes_by_time = result.goes_by_time || planner.ages;
    if (!planner.gauge) return;
    plan->goes_by_changes = plan->goes_by_changes || planner.gauge->goes_by_changes();
    if (planner.replicas)
      plan->replicated_along.insert(planner.replicas->varying().begin(), planner.replicas->varying().end());
  };
  if (snapshot.only == nullptr) {
    plan->families.reserve(planners_.size());
    std::ranges::for_each(planners_ | std::views::values, add);
  } else {
    for (const snapshot::Metric* metric : FindNamed(snapshot.metrics, *snapshot.only))
      add(planners_.at({metric->name, metric->type}));
  }
  plan->Arrange();
  result.measures = FindMeasures(snapshot, *plan);
  if (result.goes_by_time) result.start_of_run = AgePlan::StartOfRun(snapshot);
  return result;
}

RankFamily RankMerger::PlanFamily(const Snapshot& snapshot, FamilyPlanner& planner) {
  const snapshot::Metric& metric = *planner.metric;
  RankFamily family{.has_writer_labels = metric.has_writer_labels,
                    .policy = planner.policy,
                    .overflow = planner.overflow,
                    .leader = snapshot.LeaderOf(metric),
                    .newest = *metric.newest_holder,
                    .place_in_newest = metric.holders.at(metric.newest_holder).entries.front()};
  std::ranges::copy(metric.bucket_layouts | std::views::keys, std::back_inserter(family.bucket_layouts));

  const std::string_view help = ChooseHelp(metric);
  const auto header = [&] {
    return TableLayout{ExposedName(metric.name, metric.type), metric.type, std::string(help)};
  };
  if (metric.type == Type::kGauge && !planner.overflow) {
    const SharedLayout previous = planner.gauge ? planner.gauge->layout() : nullptr;
    if (!planner.fixed) planner.fixed = std::make_unique<FixedValues>();
    if (!previous || !planner.gauge_is_current || previous->help != help) {
      planner.gauge.reset();  // So that a large gauge is not planned twice over.
      planner.gauge = std::make_unique<GaugePlan>(SourceOf(snapshot, planner), header(), previous, *planner.fixed);
    }
    planner.gauge_is_current = true;
    family.layout = planner.gauge->layout();
    family.mode = planner.gauge->mode();
    family.has_times = planner.gauge->has_times();
  } else if (planner.overflow || planner.policy.dropped()) {
    planner.gauge.reset();
    planner.fixed.reset();
    planner.totals.reset();
    planner.replicas.reset();
    planner.ages.reset();
    family.layout = std::make_shared<const TableLayout>(header());
    return family;
  } else {
    if (!planner.totals || !planner.totals->CatchUp(metric, planner.policy)) {
      const SharedLayout previous = planner.totals ? planner.totals->layout() : nullptr;
      planner.totals.emplace(metric, planner.policy, header(), previous);
    }
    planner.totals->SetHelp(help);
    family.layout = planner.totals->layout();
  }
  if (ReplicaPlan::Applies(planner.policy)) {
    const SharedLayout previous = planner.replicas ? planner.replicas->layout() : nullptr;
    const auto live = planner.gauge ? planner.gauge->FindLiveRows() : planner.totals->FindLiveRows(snapshot, metric);
    planner.replicas = std::make_unique<ReplicaPlan>(family.layout, live, planner.policy, previous);
    family.layout = planner.replicas->layout();
  }
  if (AgePlan::Applies(planner.policy)) {
    if (!planner.ages) planner.ages = std::make_unique<AgePlan>();
    planner.ages->Follow(family.layout, planner.policy, changes_);
  }
  return family;
}

void RankMerger::Evaluate(const Snapshot& snapshot, bool may_be_launcher, MergeResult& result) {
  const auto values = std::make_shared<RankValues>(RankValues{.cells = std::vector<double>(result.plan->value_count)});
  const EngineContributors engines(result, snapshot);
  changes_.StartRound(result.now);
  for (const RankFamily& family : result.plan->families) {
    const FamilyPlanner& planner = result.PlannerOf(family);
    if (planner.gauge) planner.gauge->Look(changes_);
    EvaluateFamily(snapshot, planner, family, engines.moment(), *values);
    if (planner.ages)
      values->ended[&family] =
          planner.ages->Evaluate(values->TableOf(family), result.start_of_run, result.now, changes_);
  }
  if (snapshot.only == nullptr) changes_.ForgetUnseen();
  AddWeights(snapshot, result.measures, *values);
  result.values = values;
  result.writes = snapshot.writes;
  result.only_zeros = may_be_launcher && snapshot.troubled.empty() &&
                      std::ranges::all_of(result.planners, [](const FamilyPlanner* planner) {
                        return HoldsOnlyZeros(*planner->metric);
                      });
}

void RankMerger::EvaluateFamily(const Snapshot& snapshot, const FamilyPlanner& planner, const RankFamily& family,
                                const GaugePlan::Moment& moment, RankValues& values) {
  if (!planner.gauge && !planner.totals) return;
  const std::span own = std::span(values.cells).subspan(family.first, family.value_count());
  const TableLayout& all = planner.gauge ? *planner.gauge->layout() : *planner.totals->layout();
  boost::container::small_vector<double, 64> replicas(planner.replicas ? all.cells * (family.has_times ? 2 : 1) : 0);
  const std::span merged = planner.replicas ? std::span(replicas.data(), replicas.size()) : own;
  if (planner.totals) {
    planner.totals->Evaluate(snapshot.totals, merged);
    if (!planner.replicas) return;
    std::vector<Labels> held_back = planner.replicas->EvaluateTotals(merged, own);
    if (!held_back.empty()) values.held_back[family.name()] = std::move(held_back);
    return;
  }
  planner.gauge->Evaluate(moment, merged.first(all.cells), merged.subspan(all.cells));
  if (planner.replicas) {
    planner.replicas->EvaluateGauge({&all, merged.first(all.cells), merged.subspan(all.cells)},
                                    own.first(family.layout->cells), own.subspan(family.layout->cells));
  }
}

Trace RankMerger::Explain(const Snapshot& snapshot, const RankFamily& family, const CellFilter& wants,
                          std::size_t limit) const {
  CHECK(snapshot.serial == serial_ && of_all_.generation == generation_ && snapshot.writes == of_all_.writes);
  if (family.overflow || family.policy.dropped()) return {};
  const TableLayout& layout = *family.layout;
  const ReplicaPlan* replicas = of_all_.PlannerOf(family).replicas.get();
  const CellFilter of_writers = replicas != nullptr ? replicas->Widen(wants) : wants;

  const auto stored = std::span(of_all_.values->cells).subspan(family.first, layout.cells);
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
  const AgePlan* ages = of_all_.PlannerOf(family).ages.get();
  for (TracedSeries& series : trace.series) {
    const Row* row = ages != nullptr && !IsAbsent(series.value) ? layout.Find(IdentityOf(series.row.labels)) : nullptr;
    if (row == nullptr) continue;
    const std::size_t place = row - layout.rows.data();
    series.changed = ages->ChangedAt(place);
    series.has_ended = of_all_.values->ended.at(&family)[place];
  }
  return trace;
}

Trace RankMerger::TraceAll(const Snapshot& snapshot, const RankFamily& family, const CellFilter& wants) const {
  const FamilyPlanner& planner = of_all_.PlannerOf(family);
  Trace trace;
  if (planner.totals) {
    std::vector<double> values(planner.totals->layout()->cells);
    planner.totals->Evaluate(snapshot.totals, values);
    trace = planner.totals->Explain(*planner.metric, values, wants);
  } else {
    const EngineContributors engines(of_all_, snapshot);
    trace = GaugePlan::Explain(SourceOf(snapshot, planner), *family.layout, engines.moment(), wants);
  }
  return planner.replicas ? planner.replicas->Fold(std::move(trace)) : trace;
}

}  // namespace multiproc::merge
