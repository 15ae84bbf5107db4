#include "multiproc/merge/merged_rank.h"

#include <algorithm>

namespace multiproc::merge {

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

Table MergedRank::TableOf(const RankFamily& family) const {
  const auto own = std::span(values->cells).subspan(family.first, family.value_count());
  return {family.layout.get(), own.first(family.layout->cells), own.subspan(family.layout->cells)};
}

std::span<const double> MergedRank::ValuesOf(const RankFamily& family) const {
  return std::span(values->cells).subspan(family.first, family.layout->cells);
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

}  // namespace multiproc::merge
