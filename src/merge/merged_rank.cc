#include "multiproc/merge/merged_rank.h"

#include <algorithm>
#include <ranges>

#include "multiproc/base/text.h"
#include "multiproc/merge/totals_plan.h"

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

constexpr std::string_view kSeparators = ":_";

/// People leave out the first words of a name.
std::size_t DistanceToLastWords(SuffixDistance& distances, std::string_view name, std::size_t longest) {
  distances.Clear();
  std::size_t least = SIZE_MAX;
  for (std::size_t start = name.size(); start > 0 && name.size() - start < longest;) {
    const std::size_t distance = distances.Prepend(name[--start]);
    if (start == 0 || name[start - 1] == ':' || name[start - 1] == '_') least = std::min(least, distance);
  }
  return least;
}

/// As many of its last words as can be compared.
std::string_view LastWords(std::string_view name) {
  if (name.size() <= SuffixDistance::kLongestWord) return name;
  name.remove_prefix(name.size() - SuffixDistance::kLongestWord);
  return name.substr(name.find_first_of(kSeparators) + 1);
}

std::vector<std::string> FindNear(std::string_view wanted, std::span<const MergedRank> ranks,
                                  const std::set<std::string>& others) {
  constexpr std::size_t kMost = 5;
  const std::string needle = Lowercase(LastWords(wanted));
  const std::size_t tolerance = std::max<std::size_t>(2, needle.size() / 5);
  SuffixDistance distances(needle);
  std::set<std::pair<std::size_t, std::string_view>> near;
  const auto consider = [&](std::string_view name, std::string_view as_declared) {
    const bool contains = Lowercase(name).find(needle) != std::string::npos;
    const std::size_t longest = contains ? SIZE_MAX : needle.size() + tolerance;
    std::size_t distance = DistanceToLastWords(distances, name, longest);
    if (as_declared != name) distance = std::min(distance, DistanceToLastWords(distances, as_declared, longest));
    const std::pair candidate(distance, name);
    if ((distance > tolerance && !contains) || (near.size() == kMost && candidate >= *near.rbegin())) return;
    near.insert(candidate);
    if (near.size() > kMost) near.erase(std::prev(near.end()));
  };
  for (const MergedRank& rank : ranks) {
    for (const RankFamily& family : rank.plan->families) consider(family.name(), family.metric_name());
  }
  for (const std::string& name : others) consider(name, name);
  const auto names = near | std::views::values;
  return {names.begin(), names.end()};
}

}  // namespace

const RankFamily* RankPlan::Find(std::string_view name) const {
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

void RankPlan::Arrange() {
  value_count = 0;
  by_name.clear();
  for (RankFamily& family : families) {
    family.first = std::exchange(value_count, value_count + family.value_count());
    const RankFamily*& named = by_name[family.name()];
    if (named == nullptr || Prevails(family.leader, named->leader)) named = &family;
  }
}

bool MergedRank::HasSamePlan(const MergedRank& other) const {
  return plan == other.plan && id == other.id && origin == other.origin && only_zeros == other.only_zeros;
}

Table RankValues::TableOf(const RankFamily& family) const {
  const auto own = std::span(cells).subspan(family.first, family.value_count());
  return {family.layout.get(), own.first(family.layout->cells), own.subspan(family.layout->cells)};
}

std::span<const double> MergedRank::ValuesOf(const RankFamily& family) const {
  return std::span(values->cells).subspan(family.first, family.layout->cells);
}

std::size_t MergedRank::CountServed(const RankFamily& family) const {
  const TableLayout& layout = *family.layout;
  const auto ended = values->ended.find(&family);
  if (!family.is_gauge() && ended == values->ended.end()) return layout.cells;
  const std::span cells = ValuesOf(family);
  std::size_t served = 0;
  for (std::size_t i = 0; i < layout.rows.size(); ++i) {
    const bool has_ended = ended != values->ended.end() && ended->second[i];
    if (!has_ended && !(family.is_gauge() && IsAbsent(cells[i]))) served += layout.CellCount(layout.rows[i]);
  }
  return served;
}

double MergedRank::Weight(const std::string& metric) const {
  const auto found = std::ranges::find(values->weights, metric, [](const auto& weight) { return weight.first; });
  return found == values->weights.end() ? 0 : found->second;
}

double MergedRank::Value(const std::string& metric, const Labels& identity) const {
  const RankFamily* family = plan->Find(metric);
  const Row* row = family != nullptr && family->is_gauge() ? family->layout->Find(identity) : nullptr;
  return row != nullptr ? ValuesOf(*family)[row->first] : kAbsent;
}

std::span<const MergedRank> RanksWithId(std::span<const MergedRank> ranks, RankId id) {
  return std::ranges::equal_range(ranks, id, {}, &MergedRank::id);
}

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

std::vector<std::string> SuggestFamilies(std::string_view wanted, std::span<const MergedRank> ranks,
                                         const std::set<std::string>& others) {
  std::vector<std::string> near = FindNear(wanted, ranks, others);
  const auto [family, part] = SplitSuffix(wanted);
  return near.empty() && part != Part::kValue ? FindNear(family, ranks, others) : near;
}

}  // namespace multiproc::merge
