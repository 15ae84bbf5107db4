#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/text.h"
#include "multiproc/merge/merged_rank.h"

namespace multiproc::findings {
namespace {

using merge::Policy;
using merge::Rule;
using Reach = RuleUse::Reach;

/// Such a rule is a default. It has no name to get wrong, and may well be left with nothing to do.
bool IsForAll(const Rule& rule) { return rule.match == "*" && !rule.series; }

/// Judges one rule by one family whose name it matches.
class RuleOnFamily {
 public:
  RuleOnFamily(const Rule& rule, const merge::RankFamily& family, const snapshot::Metric& metric)
      : rule_(rule), family_(family), metric_(metric), policy_(family.policy) {}

  RuleUse Judge() {
    if (!rule_.FitsMode(family_.is_gauge() ? std::optional(written()) : std::nullopt))
      return {Reach::kName, family_.name(), WhatItIs()};
    if (!FindSeries()) return {Reach::kMode, family_.name(), "no series has such labels; " + WhatLabelsItHas()};

    const Mode merged_by = policy_.within_rank && !policy_.by_engine() && !policy_.within_rank->keeps_fold
                               ? policy_.within_rank->mode
                               : written();
    const auto unless = [this](bool fits, std::string_view kind) {
      return fits ? "" : fmt::format("it is for {}, and {}", kind, WhatItIs());
    };
    const auto note = [&](std::string_view key, merge::KeyScope scope, const auto& own, const auto& in_force) {
      if (!own) return;
      std::string& misfit = keys_[key];
      if (scope == merge::KeyScope::kGauges) misfit = unless(family_.is_gauge(), "gauges");
      if (scope == merge::KeyScope::kTimedGauges)
        misfit =
            unless(family_.is_gauge() && merged_by.fold == Fold::kMostRecent, "gauges that are merged by mostrecent");
      if constexpr (std::same_as<decltype(*own), const merge::LabelNames&>) misfit = UnlessItHasAny(*own);
      // An earlier rule with label matchers leaves it the other series.
      if (misfit.empty() && in_force && in_force.rule < &rule_ && !in_force.rule->series && !IsForAll(rule_))
        misfit = fmt::format("the rule at {} comes first", in_force.rule->origin);
    };
    merge::ForEachKey(note, rule_, policy_);
    return {Reach::kSeries, family_.name(), "", std::move(keys_)};
  }

 private:
  Mode written() const { return family_.leader.name.mode; }
  bool has_all_its_labels() const { return !metric_.overflow && !metric_.reduction.of_all; }

  std::string WhatItIs() const {
    return family_.is_gauge() ? fmt::format("{} is written as {}", family_.name(), ToString(written()))
                              : fmt::format("{} is a {}", family_.name(), ToString(family_.type()));
  }

  std::set<std::string> LabelNames() const {
    std::set<std::string> names = metric_.removed_labels;
    for (const Label label : policy_.rank_labels) names.emplace(label.name);
    for (const Labels& labels : metric_.label_sets | std::views::keys) {
      for (const Label& label : labels) names.emplace(label.name);
    }
    if (family_.is_gauge() && family_.mode.in_force.fold == Fold::kAll) names.insert("pid");
    return names;
  }

  std::string WhatLabelsItHas() const {
    const std::set<std::string> names = LabelNames();
    if (names.empty()) return family_.name() + " has no labels";
    return fmt::format("{} has the labels {}", family_.name(), fmt::join(names, ", "));
  }

  /// Under label matchers, it takes the policy of a series that they match.
  bool FindSeries() {
    if (!rule_.series || !has_all_its_labels() || (family_.is_gauge() && rule_.series->Mentions("pid"))) return true;
    const auto matches = [this](const auto& label_set) {
      return rule_.series->Match(label_set.first.With(policy_.rank_labels));
    };
    const auto found = std::ranges::find_if(metric_.label_sets, matches);
    if (found == metric_.label_sets.end()) return false;
    policy_ = family_.policy.For(found->first);
    return true;
  }

  std::string UnlessItHasAny(const merge::LabelNames& wanted) const {
    if (wanted.empty() || !has_all_its_labels()) return "";
    const std::set<std::string> names = LabelNames();
    return std::ranges::any_of(wanted, [&](const auto& name) { return names.contains(name); }) ? "" : WhatLabelsItHas();
  }

  const Rule& rule_;
  const merge::RankFamily& family_;
  const snapshot::Metric& metric_;
  Policy policy_;
  std::map<std::string_view, std::string> keys_;
};

std::string Suggest(std::string_view wanted, std::span<const merge::MergedRank> ranks) {
  std::string words(wanted);
  std::erase_if(words, [](char c) { return c == '*' || c == '?'; });
  const std::vector<std::string> names = merge::SuggestFamilies(words, ranks);
  return names.empty() ? "" : fmt::format("; did you mean {}?", names.front());
}

/// Why each part of a rule does nothing.
std::vector<std::string> IdleParts(const Rule& rule, const RuleUse& use, std::span<const merge::MergedRank> ranks) {
  if (use.reach != Reach::kSeries && IsForAll(rule)) return {};
  if (use.reach == Reach::kNothing) return {"no metric in the shards has such a name" + Suggest(rule.match, ranks)};
  if (use.reach != Reach::kSeries) return {"it matches nothing: " + use.miss};

  std::vector<std::string> parts;
  for (const auto& [key, why] : use.keys) {
    if (!why.empty()) parts.push_back(fmt::format("{} does nothing: {}", key, why));
  }
  for (const std::string& weight : rule.across_ranks.value_or(merge::Across()).weighted_by) {
    const auto has_it = [&](const auto& rank) { return merge::FindMeasure(*rank.plan, weight).family != nullptr; };
    if (std::ranges::none_of(ranks, has_it))
      parts.push_back(fmt::format("no rank has the weight {}{}", weight, Suggest(weight, ranks)));
  }
  return parts;
}

}  // namespace

void RuleUse::Add(const RuleUse& other) {
  if (other.reach > reach) {
    *this = other;
    return;
  }
  for (const auto& [key, why] : other.keys) {
    if (why.empty()) keys[key].clear();
  }
}

bool RuleUse::is_in_full_use() const {
  return reach == Reach::kSeries && std::ranges::all_of(keys | std::views::values, &std::string::empty);
}

RuleUses FindRuleUses(const snapshot::Snapshot& snapshot, const merge::RankPlan& plan) {
  RuleUses uses;
  if (plan.families.empty()) return uses;
  for (const Rule& rule : plan.rules->own()) {
    RuleUse& use = uses.emplace_back();
    for (const merge::RankFamily& family : plan.families) {
      if (!GlobMatches(rule.match, family.name())) continue;
      use.Add(RuleOnFamily(rule, family, family.MetricIn(snapshot)).Judge());
      if (use.is_in_full_use()) break;
    }
  }
  return uses;
}

void CheckRules(const RuleUses& uses, std::span<const merge::MergedRank> ranks, Findings& out) {
  for (std::size_t i = 0; i < uses.size() && !ranks.empty(); ++i) {
    const Rule& rule = ranks.front().plan->rules->own()[i];
    const std::vector<std::string> parts = IdleParts(rule, uses[i], ranks);
    if (parts.empty()) continue;
    out.push_back({"rule_unused", fmt::format("{} at {}", Quoted(rule.MatchAsWritten()), rule.origin),
                   Join(parts, "; "), uses[i].metric});
  }
}

}  // namespace multiproc::findings
