#include "multiproc/merge/rank_splitter.h"

#include <algorithm>
#include <numeric>

#include "multiproc/shard/archive.h"

namespace multiproc::merge {
namespace {

using snapshot::Snapshot;

std::pair<Tally, Tally> CountShardsAndWriters(const snapshot::Shards& members) {
  Tally shards;
  std::map<std::string_view, Tally> by_id;
  for (const snapshot::Shard* shard : members) {
    ++shards[shard->liveness];
    if (!shard::IsArchive(shard->name)) ++by_id[shard->name.id][shard->liveness];
  }
  Tally writers;
  for (const auto& [id, own] : by_id) ++writers[own.MostAlive()];
  return {shards, writers};
}

/// The ranks that have a family even without rows, so that what became of those can be told.
std::set<RankId> RanksWithoutRows(const Snapshot& snapshot, const RankFamily& family) {
  std::set<RankId> ranks;
  if (family.overflow || family.policy.dropped()) {
    ranks.insert(std::nullopt);
    for (const auto& [rank, shards] : snapshot.ranks) ranks.insert(rank);
  } else if (family.is_gauge()) {
    for (const auto& [labels, cells] : family.MetricIn(snapshot).label_sets)
      ranks.insert(snapshot.rank_label.RankOf(labels));
  }
  return ranks;
}

}  // namespace

std::vector<MergedRank> RankSplitter::Split(const Snapshot& snapshot, const MergedRank& whole,
                                            std::optional<RankId> only) {
  if (whole_ != whole.plan) Plan(snapshot, whole);
  const snapshot::Metric* marker = snapshot.Find(whole.plan->rules->engine_marker, Type::kGauge);
  std::vector<MergedRank> ranks;
  for (auto& [id, part] : parts_) {
    if (only && *only != id) continue;
    if (id) SetEngines(snapshot, FindEnginesOf(*id, snapshot, marker, part.shards), part);
    if (whole.values && part.values_from.lock() != whole.values) Evaluate(snapshot, whole, id, part);
    MergedRank& rank = ranks.emplace_back();
    rank.id = id;
    rank.origin = whole.origin;
    rank.shards = part.shards;
    rank.writers = part.writers;
    rank.from_label = true;
    rank.plan = part.plan;
    if (whole.values) rank.values = part.values;
  }
  return ranks;
}

void RankSplitter::Plan(const Snapshot& snapshot, const MergedRank& whole) {
  whole_ = whole.plan;
  parts_.clear();
  std::map<RankId, RankPlan> plans;
  // Beside ranks, the root speaks for no engine, and is there for as long as any writer is.
  const bool all_dead = whole.shards.total() > 0 && whole.shards.MostAlive() == Liveness::kDead;
  RankPlan& root = plans[std::nullopt] = {
      .engines = snapshot.ranks.empty() ? whole_->engines : Engines{.marked = true, .down = all_dead},
      .replicated_along = whole_->replicated_along};
  parts_[std::nullopt] = {.shards = whole.shards, .writers = whole.writers};
  for (const auto& [rank, shards] : snapshot.ranks)
    std::tie(parts_[rank].shards, parts_[rank].writers) = CountShardsAndWriters(shards);

  auto previous = std::exchange(slices_, {});
  for (const RankFamily& family : whole_->families) {
    const std::pair id(family.name(), family.type());
    slices_.insert(previous.extract(id));
    Slices& slices = slices_[id];
    if (slices.of != family.layout) slices = Divide(family.layout, snapshot.rank_label, slices);
    if (root.stray_label_value.empty()) root.stray_label_value = slices.stray_label_value;
    const std::set<RankId> bare = RanksWithoutRows(snapshot, family);
    std::erase_if(slices.by_rank,
                  [&](const auto& slice) { return slice.second.layout->rows.empty() && !bare.contains(slice.first); });
    for (const RankId rank : bare) {
      if (!slices.by_rank.contains(rank))
        slices.by_rank[rank].layout = TableBuilder().Build({family.name(), family.type(), family.layout->help}).layout;
    }
    for (const auto& [rank, slice] : slices.by_rank) {
      plans[rank].families.emplace_back(family).layout = slice.layout;
      parts_.at(rank).sources.emplace_back(&family, &slice);
    }
  }
  for (auto& [rank, part] : parts_) {
    const auto plan = std::make_shared<RankPlan>(std::move(plans[rank]));
    plan->rules = whole_->rules;
    plan->Arrange();
    part.plan = plan;
    part.measures = FindMeasures(snapshot, *plan);
  }
}

RankSplitter::Slices RankSplitter::Divide(const SharedLayout& layout, const RankLabel& label, const Slices& previous) {
  Slices slices{.of = layout};
  std::map<RankId, std::vector<const Row*>> rows;
  for (const Row& row : layout->rows) {
    const RankId rank = label.RankOf(row.labels);
    rows[rank].push_back(&row);
    if (!rank && slices.stray_label_value.empty()) slices.stray_label_value = label.ValueIn(row.labels);
  }
  if (rows.size() == 1 && rows.contains(std::nullopt)) {
    slices.by_rank[std::nullopt].layout = layout;
    return slices;
  }
  for (const auto& [rank, own] : rows) {
    TableBuilder builder(own.size());
    for (const Row* row : own) {
      builder.Add(row->labels.Without([&, &of = rank](Label one) { return of && one.name == label.name; }),
                  row->bounds);
    }
    const auto before = previous.by_rank.find(rank);
    const TableBuilder::Built built = builder.Build({layout->name, layout->type, layout->help},
                                                    before != previous.by_rank.end() ? before->second.layout : nullptr);
    Slice& slice = slices.by_rank[rank] = {built.layout, std::vector<std::uint32_t>(built.layout->cells)};
    for (std::size_t i = 0; i < own.size(); ++i) {
      const auto first = slice.sources.begin() + built.layout->rows[built.row_of[i]].first;
      std::iota(first, first + layout->CellCount(*own[i]), own[i]->first);
    }
  }
  return slices;
}

void RankSplitter::SetEngines(const Snapshot& snapshot, Engines engines, Part& part) {
  if (engines == part.plan->engines) return;
  const auto plan = std::make_shared<RankPlan>(*part.plan);
  plan->engines = std::move(engines);
  plan->serial = NextSerial();
  plan->Arrange();
  part.plan = plan;
  part.measures = FindMeasures(snapshot, *plan);
}

void RankSplitter::Evaluate(const Snapshot& snapshot, const MergedRank& whole, RankId rank, Part& part) {
  const auto values = std::make_shared<RankValues>();
  for (const auto& [family, rows] : whole.values->held_back) {
    for (const Labels& row : rows) {
      if (snapshot.rank_label.RankOf(row) == rank) values->held_back[family].push_back(row);
    }
  }
  values->cells.reserve(part.plan->value_count);
  for (const auto& [family, slice] : part.sources) {
    const Table table = whole.TableOf(*family);
    for (const std::span column : {table.values, table.times}) {
      if (slice->layout == family->layout) {
        values->cells.insert(values->cells.end(), column.begin(), column.end());
      } else if (!column.empty()) {
        for (const std::uint32_t cell : slice->sources) values->cells.push_back(column[cell]);
      }
    }
  }
  AddWeights(snapshot, part.measures, rank, *values);
  part.values = values;
  part.values_from = whole.values;
}

}  // namespace multiproc::merge
