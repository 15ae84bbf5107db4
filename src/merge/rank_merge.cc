#include "multiproc/merge/rank_merge.h"

#include <algorithm>

namespace multiproc::merge {
namespace {

using store::Shard;

constexpr std::string_view kDefaultHelp = "Multiprocess metric";

template <typename Precedes>
const Shard& Foremost(const store::Metric& metric, Precedes precedes) {
  const auto shard_of = [](const auto& holder) -> const Shard& { return *holder.first; };
  return shard_of(*std::ranges::min_element(metric.holders, precedes, shard_of));
}

std::string_view ChooseHelp(const store::Metric& metric) {
  if (metric.helps.empty()) return kDefaultHelp;
  std::string_view help = metric.helps.begin()->first;
  if (metric.helps.size() == 1) return help;
  const Shard* leader = nullptr;
  for (const auto& [shard, holding] : metric.holders) {
    const std::string* text = shard->entries.keys[holding.entries.back()]->help;
    if (text == nullptr || (leader != nullptr && !store::Prevails(*shard, *leader))) continue;
    leader = shard;
    help = *text;
  }
  return help;
}

void PlanTotals(RankFamily& family) {
  const store::Metric& metric = *family.metric;
  TableBuilder builder(metric.label_sets.size());
  std::vector<std::span<const store::Cell>> added;
  for (const auto& [labels, cells] : metric.label_sets) {
    added.emplace_back(cells);
    std::vector<double> bounds;
    if (metric.type == shard::Type::kHistogram) bounds.reserve(cells.size());
    for (const store::Cell& cell : cells) {
      if (cell.part == shard::Part::kBucket) bounds.push_back(cell.bound);
    }
    builder.Add(RowLabels(labels, metric.type, family.policy), std::move(bounds));
  }
  const std::vector<std::uint32_t> row_of = builder.Build(family.table);
  family.routes.clear();
  for (std::size_t i = 0; i < added.size(); ++i) {
    const Row& row = family.table.rows[row_of[i]];
    for (const store::Cell& cell : added[i])
      family.routes.push_back({cell.slot, family.table.CellOf(row, cell.part, cell.bound)});
  }
}

}  // namespace

const Shard& RankFamily::Leader() const { return Foremost(*metric, store::Prevails); }

const Shard& RankFamily::Newest() const { return Foremost(*metric, store::IsNewer); }

/// One of several engines in the directory, with what is its own.
class RankMerge::Engine final : public Party {
 public:
  Engine(const RankMerge& rank, std::size_t index) : rank_(rank), index_(index) {}

  double Weight(const std::string& metric) const override {
    const Measure measure = rank_.FindMeasure(metric);
    return measure.family == nullptr ? 0 : rank_.Held(measure, &rank_.election_.engines[index_]);
  }

  double Value(const std::string& metric, std::string_view identity) const override {
    const RankFamily* family = rank_.Find(metric);
    const Row* row = family != nullptr ? family->table.Find(identity) : nullptr;
    return row != nullptr && family->gauge ? family->gauge->EngineValue(row->first, index_, rank_.now_) : kAbsent;
  }

 private:
  const RankMerge& rank_;
  std::size_t index_;
};

void RankMerge::Plan() {
  const bool restructured = std::exchange(directory_version_, directory_.version()) != directory_.version();
  if (restructured) FollowCatalog();
  Election election = Elect(directory_, marker_, engine_gauges_);
  if (!restructured && election == election_) return;
  election_ = std::move(election);
  for (auto& [id, family] : families_) PlanFamily(family);
  version_ = store::NextVersion();
}

void RankMerge::FollowCatalog() {
  const auto& metrics = directory_.catalog().metrics();
  std::erase_if(families_, [&](const auto& family) { return !metrics.contains(family.first); });
  by_name_.clear();
  engine_gauges_.clear();
  marker_ = nullptr;
  for (const auto& [id, metric] : metrics) {
    const auto [place, is_new] = families_.try_emplace(id);
    RankFamily& family = place->second;
    if (is_new) {
      family.table = {.name = shard::ExposedName(metric.name, metric.type), .type = metric.type};
      family.policy = rules_.For(family.table.name, metric.type);
    }
    family.metric = &metric;
    family.clipped = false;
    const RankFamily*& named = by_name_[family.table.name];
    if (named == nullptr || store::Prevails(family.Leader(), named->Leader())) named = &family;
    if (family.policy.by_engine()) engine_gauges_.push_back(&metric);
    if (metric.type == shard::Type::kGauge && metric.name == rules_.engine_marker) marker_ = &metric;
  }
  for (const Shard* shard : directory_.troubled()) {
    for (const auto& id : shard->troubles.clipped) {
      if (const auto family = families_.find(id); family != families_.end()) family->second.clipped = true;
    }
  }
}

void RankMerge::PlanFamily(RankFamily& family) {
  const store::Metric& metric = *family.metric;
  family.table.help = ChooseHelp(metric);
  if (metric.type == shard::Type::kGauge) {
    family.gauge.emplace(metric, family.policy, election_, family.table);
  } else if (!family.clipped && !family.policy.dropped() &&
             std::exchange(family.planned_version, metric.version) != metric.version) {
    PlanTotals(family);
  }
}

void RankMerge::Evaluate(double now) {
  const std::pair inputs(version_, directory_.writes());
  const auto goes_by_time = [](const rules::Rule& rule) { return rule.max_age.has_value(); };
  if (std::exchange(evaluated_, inputs) == inputs && std::ranges::none_of(rules_.rules, goes_by_time)) return;
  now_ = now;
  std::vector<Engine> engines;
  std::vector<const Party*> parties;
  engines.reserve(election_.engines.size());
  while (engines.size() < election_.engines.size()) parties.push_back(&engines.emplace_back(*this, engines.size()));

  const std::span<const ExactSum> totals = directory_.Totals();
  for (auto& [id, family] : families_) {
    if (family.gauge) {
      family.gauge->Evaluate(parties, now, family.table);
    } else if (!family.clipped) {
      const std::span values = family.table.values;
      std::ranges::fill(values, 0);
      for (const auto [slot, cell] : family.routes) values[cell] += totals[slot].Value();
    }
  }
}

RankMerge::Measure RankMerge::FindMeasure(const std::string& name) const {
  if (const RankFamily* family = Find(name)) return {family};
  const RankFamily* counter = Find(shard::ExposedName(name, shard::Type::kCounter));
  if (counter != nullptr && !counter->gauge) return {counter};
  for (const shard::Part part : {shard::Part::kCount, shard::Part::kSum}) {
    if (!name.ends_with(shard::Suffix(part))) continue;
    const RankFamily* family = Find(name.substr(0, name.rfind('_')));
    if (family != nullptr && !family->gauge && family->table.type != shard::Type::kCounter)
      return {family, part == shard::Part::kSum};
  }
  return {};
}

double RankMerge::Held(const Measure& measure, const std::string* writer) const {
  const store::Metric& metric = *measure.family->metric;
  ExactSum sum;
  const auto add = [&](const Shard& shard, const store::Holding& holding) {
    if (shard.dead() || (writer != nullptr && shard.name.id != *writer)) return;
    for (const std::uint32_t entry : holding.entries) {
      if (metric.type == shard::Type::kCounter ||
          (shard.entries.keys[entry]->part == shard::Part::kSum) == measure.by_sum)
        sum.Add(shard.entries.values[entry]);
    }
  };
  if (metric.holders.size() <= directory_.unfrozen().size()) {
    for (const auto& [shard, holding] : metric.holders) add(*shard, holding);
  } else {
    for (const Shard* shard : directory_.unfrozen()) {
      if (const auto holder = metric.holders.find(shard); holder != metric.holders.end()) add(*shard, holder->second);
    }
  }
  return sum.Value();
}

double RankMerge::Weight(const std::string& metric) const {
  const Measure measure = FindMeasure(metric);
  if (measure.family == nullptr) return 0;
  if (!measure.family->gauge) return Held(measure, nullptr);
  ExactSum sum;
  for (const double value : measure.family->table.values) {
    if (!IsAbsent(value)) sum.Add(value);
  }
  return sum.Value();
}

double RankMerge::Value(const std::string& metric, std::string_view identity) const {
  const RankFamily* family = Find(metric);
  const Row* row = family != nullptr && family->gauge ? family->table.Find(identity) : nullptr;
  return row != nullptr ? family->table.values[row->first] : kAbsent;
}

const RankFamily* RankMerge::Find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

}  // namespace multiproc::merge
