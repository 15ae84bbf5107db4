#include "multiproc/merge/rules.h"

#include <fmt/core.h>

#include "multiproc/base/clock.h"
#include "multiproc/base/text.h"

namespace multiproc::merge {
namespace {

void Apply(const Rule& rule, Policy& policy) {
  const auto take_first = [&](std::string_view /*key*/, KeyScope scope, auto& setting, const auto& value) {
    if (!setting && value && (policy.is_gauge || scope == KeyScope::kAnyFamily)) setting = {&*value, &rule};
  };
  ForEachKey(take_first, policy, rule);
}

std::string InWords(const auto& value) { return ToString(value); }
std::string InWords(const std::string& text) { return text; }
std::string InWords(bool flag) { return flag ? "true" : "false"; }
std::string InWords(std::chrono::milliseconds age) { return fmt::format("{:g}s", Seconds(age)); }
std::string InWords(const LabelNames& names) { return Join(names, ", "); }

}  // namespace

std::vector<std::pair<std::string_view, std::string>> Rule::Settings() const {
  std::vector<std::pair<std::string_view, std::string>> settings;
  const auto add = [&](std::string_view key, KeyScope /*scope*/, const auto& value) {
    if (value) settings.emplace_back(key, InWords(*value));
  };
  ForEachKey(add, *this);
  return settings;
}

bool Rule::FitsMode(std::optional<Mode> written) const {
  return written_as.empty() || (written && std::ranges::count(written_as, *written) > 0);
}

std::string Rule::MatchAsWritten() const {
  std::vector<std::string> modes;
  modes.reserve(written_as.size());
  for (const Mode mode : written_as) modes.push_back(multiproc::ToString(mode));
  return match + series_text + (modes.empty() ? "" : " written as " + Join(modes, " or "));
}

Policy Policy::For(const Labels& labels) const {
  if (by_series.empty()) return *this;
  const Labels stored = labels.With(rank_labels);
  Policy policy{.is_gauge = is_gauge, .keeps_dead_writers = keeps_dead_writers};
  for (const Rule* rule : by_series) {
    if (!rule->series || rule->series->Match(stored)) Apply(*rule, policy);
  }
  return policy;
}

bool Policy::dropped() const {
  return drop && *drop &&
         std::none_of(by_series.begin(), std::ranges::find(by_series, drop.rule),
                      [](const Rule* earlier) { return earlier->drop == false; });
}

LabelNames Policy::DroppedOnReading() const {
  if (!drop_labels || MaySet(&Rule::drop_labels) || MaySet(&Rule::replicas)) return {};
  LabelNames names = *drop_labels;
  std::erase_if(names, [this](const std::string& name) {
    return IsReplicaLabel(name) || std::ranges::any_of(by_series, [&](const Rule* rule) {
             return rule->series && rule->series->Mentions(name);
           });
  });
  return names;
}

Policy RuleSet::For(const std::string& exposed_name, Type type, Mode written) const {
  Policy policy{.is_gauge = type == Type::kGauge, .keeps_dead_writers = keeps_dead_writers};
  std::vector<const Rule*> matching;
  for (const Rule& rule : rules) {
    if (!rule.FitsMode(policy.is_gauge ? std::optional(written) : std::nullopt) ||
        !GlobMatches(rule.match, exposed_name))
      continue;
    matching.push_back(&rule);
    if (!rule.series) Apply(rule, policy);
  }
  if (std::ranges::any_of(matching, [](const Rule* rule) { return rule->series.has_value(); }))
    policy.by_series = std::move(matching);
  return policy;
}

bool RuleSet::IsInputToOthers(const std::string& gauge, const Policy& policy) const {
  return (policy.across_ranks && policy.across_ranks->chained) || std::ranges::any_of(rules, [&](const Rule& rule) {
           return rule.times_from == gauge ||
                  (rule.across_ranks && std::ranges::count(rule.across_ranks->weighted_by, gauge) > 0);
         });
}

std::set<std::string> RuleSet::WithInputs(std::set<std::string> names) const {
  for (std::vector<std::string> unseen(names.begin(), names.end()); !unseen.empty();) {
    const std::string name = std::move(unseen.back());
    unseen.pop_back();
    const auto add = [&](const std::string& input) {
      if (names.insert(input).second) unseen.push_back(input);
    };
    for (const Rule& rule : rules) {
      if (!GlobMatches(rule.match, name)) continue;
      if (rule.times_from) add(*rule.times_from);
      if (!rule.across_ranks) continue;
      std::ranges::for_each(rule.across_ranks->weighted_by, add);
      if (rule.across_ranks->chained) std::ranges::for_each(ChainBefore(name), add);
    }
  }
  return names;
}

std::vector<std::string> ChainBefore(const std::string& gauge) {
  constexpr int kLongestChain = 64;
  const std::string stem = gauge.substr(0, gauge.rfind('_') + 1);
  const int index = std::min(ParseIndex(std::string_view(gauge).substr(stem.size())).value_or(0), kLongestChain);
  std::vector<std::string> names;
  names.reserve(index);
  for (int i = 0; i < index; ++i) names.push_back(stem + std::to_string(i));
  return names;
}

Across DefaultAcross(Mode mode) {
  switch (mode.fold) {
    case Fold::kSum:
      return {.method = Across::Method::kSum};
    case Fold::kMin:
      return {.method = Across::Method::kMin};
    case Fold::kMax:
      return {.method = Across::Method::kMax};
    default:
      return {.method = Across::Method::kPerRank};
  }
}

std::string ToString(const Within& within) {
  if (within.keeps_fold) return "live";
  return within.engine ? "engine" : multiproc::ToString(within.mode);
}

std::string ToString(const Across& across) {
  if (across.method != Across::Method::kWeighted) return std::string(kMethods[static_cast<std::size_t>(across.method)]);
  return "weighted by " + Join(across.weighted_by, ", else ") + (across.chained ? ", chained" : "");
}

}  // namespace multiproc::merge
