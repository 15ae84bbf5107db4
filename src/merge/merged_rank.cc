#include "multiproc/merge/merged_rank.h"

#include <algorithm>

#include "multiproc/base/check.h"

namespace multiproc::merge {

const RankFamily* RankPlan::Find(std::string_view name) const {
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

std::span<const double> MergedRank::ValuesOf(const RankFamily& family) const {
  CHECK(values != nullptr);
  return std::span(values->cells).subspan(family.first, family.layout->cells);
}

double MergedRank::Weight(const std::string& metric) const {
  CHECK(values != nullptr);
  const auto found = std::ranges::find(values->weights, metric, [](const auto& weight) { return weight.first; });
  return found == values->weights.end() ? 0 : found->second;
}

double MergedRank::Value(const std::string& metric, std::string_view identity) const {
  const RankFamily* family = plan->Find(metric);
  const Row* row = family != nullptr && family->is_gauge() ? family->layout->Find(identity) : nullptr;
  return row != nullptr ? ValuesOf(*family)[row->first] : kAbsent;
}

std::span<const MergedRank> RanksWithId(std::span<const MergedRank> ranks, RankId id) {
  return std::ranges::equal_range(ranks, id, {}, &MergedRank::id);
}

}  // namespace multiproc::merge
