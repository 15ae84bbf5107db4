#include "multiproc/base/text.h"
#include "readers.h"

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
  merge::Across across{.method = Method::kWeighted};
  const auto read_weights = [&](const Node& names) {
    across.weighted_by = names.Texts();
    if (across.weighted_by.empty()) names.Refuse("name at least one metric");
  };
  node.ReadKeys({{"weighted_by", read_weights, KnownKey::kAlways},
                 {"chained", &across.chained},
                 {"prefer_complete", &across.prefer_complete}});
  return across;
}

void ReadSetting(const Node& node, auto& setting) { node.Into(setting); }
void ReadSetting(const Node& node, std::optional<merge::Within>& setting) { setting = ReadWithin(node); }
void ReadSetting(const Node& node, std::optional<merge::Across>& setting) { setting = ReadAcross(node); }

/// Braces with no operator in them are part of the glob.
void ReadMatch(const Node& node, merge::Rule& rule) {
  if (node.is_map()) node.Refuse("expected a name or a glob, with any label matchers after it; put it in quotes");
  const std::string text = rule.match = node.Text();
  const std::size_t brace = text.find('{');
  if (brace == std::string::npos || text.find_first_of("=~", brace) == std::string::npos) return;
  const std::string_view braces = Trim(std::string_view(text).substr(brace));
  if (!braces.ends_with('}')) node.Refuse("the brace is not closed");
  auto matchers = query::Matchers::Parse(braces.substr(1, braces.size() - 2), query::Matchers::Quoting::kAsTyped);
  if (!matchers) node.Refuse(matchers.error().message);
  const std::string_view glob = Trim(std::string_view(text).substr(0, brace));
  rule.match = glob.empty() ? "*" : glob;
  rule.series = std::move(*matchers);
  rule.series_text = braces;
}

merge::Rule ReadRule(const Node& node) {
  merge::Rule rule{.origin = node.Origin()};
  const auto read_modes = [&](const Node& modes) {
    for (const Node& mode : modes.Items()) rule.written_as.push_back(ParseMode(ReadModeName(mode)).value());
    if (rule.written_as.empty()) modes.Refuse("name at least one mode");
  };
  const auto read_match = [&](const Node& match) {
    if (match || rule.written_as.empty()) ReadMatch(match, rule);
  };
  std::vector<KnownKey> keys = {{"written_as", read_modes}, {"match", read_match, KnownKey::kAlways}};
  const auto declare = [&](std::string_view key, merge::KeyScope /*scope*/, auto& setting) {
    keys.emplace_back(key, [&setting](const Node& value) { ReadSetting(value, setting); });
  };
  merge::ForEachKey(declare, rule);
  node.ReadKeys(keys);
  if (rule.Settings().empty())
    node.Refuse("the rule does nothing; add a key such as within_rank, across_ranks, replicas, drop_labels or drop");
  return rule;
}

}  // namespace

std::vector<merge::Rule> ReadRules(const Node& list) {
  std::vector<merge::Rule> rules;
  for (const Node& item : list.Items()) rules.push_back(ReadRule(item));
  return rules;
}

}  // namespace multiproc::config
