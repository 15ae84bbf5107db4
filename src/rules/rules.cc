#include "multiproc/rules/rules.h"

#include <algorithm>
#include <array>

#include "multiproc/base/text.h"

namespace multiproc::rules {
namespace {

constexpr std::array<std::string_view, 5> kMethods = {"sum", "min", "max", "mean", "per_rank"};

template <typename T>
void TakeFirst(Setting<T>& setting, const std::optional<T>& value, const Rule& rule) {
  if (!setting && value) setting = {&*value, &rule};
}

}  // namespace

Policy RuleSet::For(const std::string& exposed_name, Type type) const {
  Policy policy;
  for (const Rule& rule : rules) {
    if (!GlobMatches(rule.match, exposed_name)) continue;
    TakeFirst(policy.drop, rule.drop, rule);
    TakeFirst(policy.drop_labels, rule.drop_labels, rule);
    if (type != Type::kGauge) continue;
    TakeFirst(policy.within_rank, rule.within_rank, rule);
    TakeFirst(policy.across_ranks, rule.across_ranks, rule);
    TakeFirst(policy.max_age, rule.max_age, rule);
  }
  return policy;
}

bool RuleSet::WeighsOthers(const std::string& gauge, const Policy& policy) const {
  return (policy.across_ranks && policy.across_ranks->chained) || std::ranges::any_of(rules, [&](const Rule& rule) {
           return rule.across_ranks && std::ranges::count(rule.across_ranks->weighted_by, gauge) > 0;
         });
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

std::string ToString(const Within& within) { return within.engine ? "engine" : multiproc::ToString(within.mode); }

std::string ToString(const Across& across) {
  if (across.method != Across::Method::kWeighted) return std::string(kMethods[static_cast<std::size_t>(across.method)]);
  return "weighted by " + Join(across.weighted_by, ", else ") + (across.chained ? ", chained" : "");
}

}  // namespace multiproc::rules
