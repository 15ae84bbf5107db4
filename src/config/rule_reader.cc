#include "rule_reader.h"

#include "multiproc/base/text.h"

namespace multiproc::config {
namespace {

/// The client's modes of gauges, and then `more`.
std::string ReadModeName(const Node& node, const Words& more = {}) {
  std::vector<std::string> names;
  names.reserve(kModes.size() + more.size());
  for (const Mode mode : kModes) names.push_back(ToString(mode));
  names.insert(names.end(), more.begin(), more.end());
  return names[node.OneOf({names.begin(), names.end()})];
}

merge::Within ReadWithin(const Node& node) {
  const std::string word = ReadModeName(node, {"engine", "live"});
  if (word == "live") return {.mode = {.live = true}, .keeps_fold = true};
  const auto mode = ParseMode(word);
  return {.engine = !mode, .mode = mode.value_or(Mode())};
}

merge::Across ReadAcross(const Node& node) {
  using Method = merge::Across::Method;
  if (!node.is_map())
    return {.method = static_cast<Method>(node.OneOf({merge::kMethods.begin(), merge::kMethods.end()}))};
  node.Keys({"weighted_by", "chained", "prefer_complete"});
  merge::Across across{.method = Method::kWeighted, .weighted_by = node["weighted_by"].Texts()};
  if (across.weighted_by.empty()) node["weighted_by"].Refuse("name at least one metric");
  if (const Node chained = node["chained"]) across.chained = chained.Flag();
  if (const Node complete = node["prefer_complete"]) across.prefer_complete = complete.Flag();
  return across;
}

/// Braces with no operator in them are part of the glob.
merge::Rule ReadMatch(const Node& node) {
  if (node.is_map()) node.Refuse("expected a name or a glob, with any label matchers after it; put it in quotes");
  const std::string text = node.Text();
  const std::size_t brace = text.find('{');
  if (brace == std::string::npos || text.find_first_of("=~", brace) == std::string::npos) return {.match = text};
  const std::string_view braces = Trim(std::string_view(text).substr(brace));
  if (!braces.ends_with('}')) node.Refuse("the brace is not closed");
  auto matchers = query::Matchers::Parse(braces.substr(1, braces.size() - 2), query::Matchers::Quoting::kAsTyped);
  if (!matchers) node.Refuse(matchers.error().message);
  const std::string_view glob = Trim(std::string_view(text).substr(0, brace));
  return {.match = glob.empty() ? "*" : std::string(glob),
          .series = std::move(*matchers),
          .series_text = std::string(braces)};
}

merge::Rule ReadRule(const Node& node) {
  node.Keys({"match", "written_as", "within_rank", "across_ranks", "max_age", "times_from", "unset_is_zero", "replicas",
             "drop_labels", "drop"});
  const Node modes = node["written_as"];
  merge::Rule rule = modes && !node["match"] ? merge::Rule{.match = "*"} : ReadMatch(node["match"]);
  for (const Node& mode : modes.Items()) rule.written_as.push_back(ParseMode(ReadModeName(mode)).value());
  if (modes && rule.written_as.empty()) modes.Refuse("name at least one mode");
  rule.origin = node.Origin();
  if (const Node value = node["within_rank"]) rule.within_rank = ReadWithin(value);
  if (const Node value = node["across_ranks"]) rule.across_ranks = ReadAcross(value);
  if (const Node value = node["max_age"]) rule.max_age = value.Duration();
  if (const Node value = node["times_from"]) rule.times_from = value.Text();
  if (const Node value = node["unset_is_zero"]) rule.unset_is_zero = value.Flag();
  if (const Node value = node["replicas"]) rule.replicas = value.Texts();
  if (const Node value = node["drop"]) rule.drop = value.Flag();
  if (const Node value = node["drop_labels"]) rule.drop_labels = value.Texts();
  if (!rule.within_rank && !rule.across_ranks && !rule.max_age && !rule.times_from && !rule.unset_is_zero &&
      !rule.replicas && !rule.drop && !rule.drop_labels) {
    node.Refuse("the rule does nothing; add a key such as within_rank, across_ranks, replicas, drop_labels or drop");
  }
  return rule;
}

}  // namespace

std::vector<merge::Rule> ReadRules(const Node& list) {
  std::vector<merge::Rule> rules;
  for (const Node& item : list.Items()) rules.push_back(ReadRule(item));
  return rules;
}

}  // namespace multiproc::config
