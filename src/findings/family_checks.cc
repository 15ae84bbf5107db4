#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

using merge::Member;
using Reason = merge::Exclusion::Reason;

/// Names the label with the most values.
std::string GrowingLabel(std::span<const Member> members) {
  LabelSpread spread;
  for (const Member& member : members) {
    for (const Row& row : member.family->layout->rows) spread.Add(row.labels);
  }
  WidestLabel widest = spread.Widest();
  for (const Member& member : members) {
    const auto& overflow = member.family->overflow;
    if (overflow && overflow->widest.values > widest.values) widest = overflow->widest;
  }
  if (widest.values == 0) return "";
  return fmt::format("; the label {} has {}", Quoted(widest.name), Counted(widest.values, "value"));
}

std::string DescribeExcess(const merge::Exclusion& exclusion, const Limits& limits) {
  switch (exclusion.limit) {
    case Limit::kBuckets:
      return fmt::format("it has more buckets than limits.buckets ({})", limits.buckets);
    case Limit::kSeriesPerFamily:
      return fmt::format("it has more series than limits.series_per_family ({})", limits.series_per_family);
    case Limit::kSeries:
      return fmt::format("its {} series or so do not fit in limits.series ({})", exclusion.series, limits.series);
    case Limit::kMemory:
      break;
  }
  return fmt::format("its {} series or so do not fit in limits.memory ({})", exclusion.series,
                     HumanBytes(limits.memory));
}

std::string SuggestMaxAge(const std::string& family) {
  return fmt::format(
      "If its series fall out of use, leave those out with the rule {{match: {}, max_age: 1h}}. Otherwise use "
      "drop_labels or drop, or raise the limit.",
      Quoted(family));
}

/// Series that have ended are still held, so they count towards what the store has room for.
bool WouldFitOnceEnded(const merge::Exclusion& exclusion) {
  const auto overflows = [](const Member& member) { return member.family->overflow.has_value(); };
  return exclusion.limit == Limit::kSeriesPerFamily ||
         (exclusion.limit == Limit::kSeries && std::ranges::none_of(exclusion.members, overflows));
}

Finding Describe(const merge::Exclusion& exclusion, const Limits& limits) {
  const Member& leading = merge::Leading(exclusion.members);
  Finding finding{.code = "limit_exceeded", .subject = exclusion.name, .metric = exclusion.name};
  switch (exclusion.reason) {
    case Reason::kTypeConflict:
    case Reason::kNameCollision:
      finding.code = exclusion.reason == Reason::kTypeConflict ? Code("type_conflict") : Code("name_collision");
      finding.seen = fmt::format("the {} in {}/{} gives way to the {} {}", multiproc::ToString(exclusion.type),
                                 leading.rank->origin, leading.family->leader.file_name,
                                 multiproc::ToString(exclusion.rival_type), exclusion.rival);
      break;
    case Reason::kLimit:
      finding.seen = DescribeExcess(exclusion, limits) + GrowingLabel(exclusion.members);
      if (WouldFitOnceEnded(exclusion)) finding.special_remedy = SuggestMaxAge(exclusion.name);
      break;
  }
  return finding;
}

void CheckAgreement(const merge::ViewFamily& family, Findings& out) {
  std::set<std::string> modes;
  std::set<std::uint64_t> bucket_layouts;
  for (const Member& member : family.members()) {
    bucket_layouts.insert(member.family->bucket_layouts.begin(), member.family->bucket_layouts.end());
    // Under a rule, the mode that a gauge was written with does not matter.
    if (const auto& within = member.family->policy.within_rank; within && !within->keeps_fold) continue;
    for (const Mode mode : member.family->mode.written) modes.insert(multiproc::ToString(mode));
  }
  const std::string& name = family.layout().name;
  if (modes.size() > 1) {
    out.push_back({"mode_conflict", name,
                   fmt::format("it is written as {}; {} prevails", fmt::join(modes, " and "),
                               multiproc::ToString(merge::Leading(family.members()).family->mode.in_force)),
                   name});
  }
  if (bucket_layouts.size() > 1) {
    out.push_back({"bucket_mismatch", name,
                   fmt::format("its writers use {} different sets of buckets", bucket_layouts.size()), name});
  }
}

}  // namespace

void CheckFamilies(const merge::View& view, const Limits& limits, Findings& out) {
  for (const merge::Exclusion& exclusion : view.exclusions()) out.push_back(Describe(exclusion, limits));
  for (const merge::ViewFamily* family : view.families()) {
    CheckAgreement(*family, out);
    const TableLayout& table = family->layout();
    if (!IsNear(family->size(), limits.series_per_family)) continue;
    out.push_back({"limit_near", table.name,
                   fmt::format("{} series, of limits.series_per_family ({}){}", family->size(),
                               limits.series_per_family, GrowingLabel(family->members())),
                   table.name, SuggestMaxAge(table.name)});
  }
  if (view.families().empty() || !IsNear(view.series(), limits.series)) return;
  const merge::ViewFamily* largest = std::ranges::max(view.families(), {}, &merge::ViewFamily::size);
  out.push_back({"limit_near", "all series",
                 fmt::format("{}, of limits.series ({}); the largest family is {}{}", view.series(), limits.series,
                             largest->layout().name, GrowingLabel(largest->members())),
                 largest->layout().name, SuggestMaxAge(largest->layout().name)});
}

}  // namespace multiproc::findings
