#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/findings/checks.h"

namespace multiproc::findings {
namespace {

using merge::Member;
using Reason = merge::Exclusion::Reason;

/// Names the label with the most values.
std::string GrowingLabel(std::span<const Member> members) {
  std::map<std::string_view, boost::unordered_flat_set<std::string_view, std::hash<std::string_view>>> values;
  for (const Member& member : members) {
    for (const auto& [labels, cells] : member.family->metric->label_sets) {
      for (const Label& label : labels) values[label.name].insert(label.value);
    }
    // Writers that are kept apart have a label that is not on disk.
    for (const merge::Row& row : member.family->table.rows) {
      const auto pid = std::ranges::find(row.labels, "pid", &Label::name);
      if (pid != row.labels.end()) values[pid->name].insert(pid->value);
    }
  }
  const auto most = std::ranges::max_element(values, {}, [](const auto& label) { return label.second.size(); });
  if (most == values.end()) return "";
  return fmt::format("; the label {} has {}", Quoted(most->first), Counted(most->second.size(), "value"));
}

Finding Describe(const merge::Exclusion& exclusion, const Limits& limits) {
  const store::Shard& shard = merge::Leading(exclusion.members).family->Leader();
  Finding finding{.code = Code::kLimitExceeded, .subject = exclusion.name, .metric = exclusion.name};
  switch (exclusion.reason) {
    case Reason::kTypeConflict:
    case Reason::kNameCollision:
      finding.code = exclusion.reason == Reason::kTypeConflict ? Code::kTypeConflict : Code::kNameCollision;
      finding.seen = fmt::format("the {} in {}/{} gives way to the {} {}", shard::ToString(exclusion.type),
                                 shard.directory->folder().path, shard.file_name, shard::ToString(exclusion.rival_type),
                                 exclusion.rival);
      break;
    case Reason::kFamilyLimit:
      finding.seen = fmt::format("it has more series than limits.series_per_family ({}){}", limits.series_per_family,
                                 GrowingLabel(exclusion.members));
      break;
    case Reason::kTotalLimit:
      finding.seen = fmt::format("its {} series do not fit in limits.series ({}){}", exclusion.series, limits.series,
                                 GrowingLabel(exclusion.members));
      break;
  }
  return finding;
}

void CheckAgreement(const merge::ViewFamily& family, Findings& out) {
  std::set<std::string> modes;
  std::set<std::uint64_t> bucket_layouts;
  for (const Member& member : family.members()) {
    const store::Metric& metric = *member.family->metric;
    for (const auto& [hash, holders] : metric.bucket_layouts) bucket_layouts.insert(hash);
    // Under a rule, the mode that a gauge was written with does not matter.
    if (!member.family->gauge || member.family->policy.within_rank) continue;
    modes.insert(shard::ToString(member.family->mode()));
    if (!member.family->gauge->mode_conflict()) continue;
    for (const auto& [shard, holding] : metric.holders) modes.insert(shard::ToString(shard->name.mode));
  }
  const std::string& name = family.table().name;
  const auto untimed = std::ranges::find_if(family.members(), [](const Member& member) {
    return member.family->gauge && member.family->gauge->lacks_times();
  });
  if (untimed != family.members().end()) {
    const merge::RankFamily& gauge = *untimed->family;
    out.push_back({Code::kModeConflict, name,
                   fmt::format("the rule at {} asks for {}, but it is written as {}, which stores no times",
                               gauge.policy.within_rank.rule->origin, ToString(*gauge.policy.within_rank),
                               shard::ToString(gauge.Leader().name.mode)),
                   name, "Write it as mostrecent, or choose another mode in the rule."});
  }
  if (modes.size() > 1) {
    out.push_back({Code::kModeConflict, name,
                   fmt::format("it is written as {}; {} prevails", fmt::join(modes, " and "),
                               shard::ToString(merge::Leading(family.members()).family->mode())),
                   name});
  }
  if (bucket_layouts.size() > 1) {
    out.push_back({Code::kBucketMismatch, name,
                   fmt::format("its writers use {} different sets of buckets", bucket_layouts.size()), name});
  }
}

bool IsAboveZero(const store::Metric& metric) {
  return std::ranges::any_of(metric.holders, [](const auto& holder) {
    return std::ranges::any_of(holder.second.entries,
                               [&](std::uint32_t entry) { return holder.first->entries.values[entry] > 0; });
  });
}

}  // namespace

void CheckFamilies(const merge::View& view, const Limits& limits, Findings& out) {
  for (const merge::Exclusion& exclusion : view.exclusions()) out.push_back(Describe(exclusion, limits));
  for (const merge::ViewFamily* family : view.families()) {
    CheckAgreement(*family, out);
    const merge::Table& table = family->table();
    if (!IsNear(table.values.size(), limits.series_per_family)) continue;
    out.push_back({Code::kLimitNear, table.name,
                   fmt::format("{} series, of limits.series_per_family ({}){}", table.values.size(),
                               limits.series_per_family, GrowingLabel(family->members())),
                   table.name});
  }
  if (view.families().empty() || !IsNear(view.series(), limits.series)) return;
  const merge::ViewFamily* largest =
      std::ranges::max(view.families(), {}, [](const auto* family) { return family->table().values.size(); });
  out.push_back({Code::kLimitNear, "all series",
                 fmt::format("{}, of limits.series ({}); the largest family is {}{}", view.series(), limits.series,
                             largest->table().name, GrowingLabel(largest->members())),
                 largest->table().name});
}

bool CheckExpectations(const merge::RankMerge& rank, const rules::RuleSet& rules, Findings& out) {
  bool by_values = false;
  for (const auto& [metric, when, hint] : rules.expect) {
    if (rank.directory().shards().empty() || rank.Find(metric) != nullptr) continue;
    const std::string place = watch::RankName(rank.directory().rank());
    std::string seen = fmt::format("no shard in {} has {}", rank.directory().folder().path, metric);
    if (!when.empty()) {
      const merge::RankFamily* trigger = rank.Find(when);
      by_values = by_values || trigger != nullptr;
      if (trigger == nullptr || !IsAboveZero(*trigger->metric)) continue;
      seen += fmt::format(", though {} is above 0", when);
    }
    out.push_back({Code::kMetricMissing, fmt::format("{} in {}", metric, place), seen, metric, hint});
  }
  return by_values;
}

}  // namespace multiproc::findings
