#include "rule_reader.h"

#include "health_reader.h"
#include "multiproc/base/embedded.h"

namespace multiproc::config {
namespace {

rules::Within ReadWithin(const Node& node) {
  const Words modes = {"engine",  "all", "liveall", "min",        "livemin",       "max",
                       "livemax", "sum", "livesum", "mostrecent", "livemostrecent"};
  const auto mode = ParseMode(modes.begin()[node.OneOf(modes)]);
  return {.engine = !mode, .mode = mode.value_or(Mode())};
}

rules::Across ReadAcross(const Node& node) {
  using Method = rules::Across::Method;
  if (!node.is_map()) return {.method = static_cast<Method>(node.OneOf({"sum", "min", "max", "mean", "per_rank"}))};
  node.Keys({"weighted_by", "chained", "prefer_complete"});
  rules::Across across{.method = Method::kWeighted, .weighted_by = node["weighted_by"].Texts()};
  if (across.weighted_by.empty()) node["weighted_by"].Refuse("name at least one metric");
  if (const Node chained = node["chained"]) across.chained = chained.Flag();
  if (const Node complete = node["prefer_complete"]) across.prefer_complete = complete.Flag();
  return across;
}

rules::Rule ReadRule(const Node& node) {
  node.Keys({"match", "within_rank", "across_ranks", "max_age", "drop_labels", "drop"});
  rules::Rule rule{.match = node["match"].Text(), .origin = node.Origin()};
  if (const Node value = node["within_rank"]) rule.within_rank = ReadWithin(value);
  if (const Node value = node["across_ranks"]) rule.across_ranks = ReadAcross(value);
  if (const Node value = node["max_age"]) rule.max_age = value.Duration();
  if (const Node value = node["drop"]) rule.drop = value.Flag();
  if (const Node value = node["drop_labels"]) rule.drop_labels = value.Texts();
  if (!rule.within_rank && !rule.across_ranks && !rule.max_age && !rule.drop && !rule.drop_labels) {
    node.Refuse("the rule does nothing; add within_rank, across_ranks, max_age, drop_labels or drop");
  }
  return rule;
}

}  // namespace

std::vector<rules::Rule> ReadRules(const Node& list) {
  std::vector<rules::Rule> rules;
  for (const Node& item : list.Items()) rules.push_back(ReadRule(item));
  return rules;
}

bool IsBuiltInProfile(const std::string& profile) { return profile == "none" || !Embedded(profile + ".yaml").empty(); }

void AddProfile(const std::string& profile, rules::RuleSet& rules, health::SignalExpressions& signals) {
  if (profile == "none") return;
  const Node top = IsBuiltInProfile(profile)
                       ? Node::Parse(std::string(Embedded(profile + ".yaml")), "profiles/" + profile + ".yaml")
                       : Node::Read(profile);
  top.Keys({"rules", "engine_marker", "expect", "signals"});
  ReadSignals(top["signals"], signals);
  for (rules::Rule& rule : ReadRules(top["rules"])) rules.rules.push_back(std::move(rule));
  if (const Node marker = top["engine_marker"]) rules.engine_marker = marker.Text();
  for (const Node& item : top["expect"].Items()) {
    item.Keys({"metric", "when", "hint"});
    rules.expect.push_back(
        {item["metric"].Text(), item["when"] ? item["when"].Text() : "", item["hint"] ? item["hint"].Text() : ""});
  }
}

}  // namespace multiproc::config
