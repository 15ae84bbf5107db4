#include <fmt/format.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/merge/rules.h"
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

std::string NoSuchProfile(const std::string& path) {
  return fmt::format("there is no file {}; expected {}, auto, none or a path", path, fmt::join(BuiltInServers(), ", "));
}

std::string NameOfProfile(const Sources& sources, const Node& node) {
  if (!sources.profile.empty()) {
    if (IsBuiltInProfile(sources.profile) || Stat(sources.profile)) return sources.profile;
    throw Refusal("--profile: " + NoSuchProfile(sources.profile));
  }
  if (!node) return "auto";
  if (IsBuiltInProfile(node.Text())) return node.Text();
  if (!Stat(node.Path())) node.Refuse(NoSuchProfile(node.Path()));
  return node.Path();
}

/// Absent, it changes nothing; empty, it turns the label off.
void ReadRanksFromLabel(const Node& node, Config& config) {
  if (!node) return;
  config.ranks_from_label = node.is_blank() ? "" : node.Text();
  if (node.is_blank()) return;
  CheckLabelName(config.ranks_from_label, node);
  if (config.ranks_from_label.starts_with("exported_"))
    node.Refuse("the exporter gives such names to labels that clash");
}

void AddProfile(Config& config) {
  const std::string& profile = config.profile;
  if (profile == "none") return;
  const Node top = IsBuiltInProfile(profile)
                       ? Node::Parse(std::string(Embedded(profile + ".yaml")), "profiles/" + profile + ".yaml")
                       : Node::Read(profile);
  merge::RuleSet& rules = config.rules;
  std::vector<std::string> marker;
  constexpr auto kNeeded = KnownKey::kAlways;
  const auto read_expect = [&](const Node& list) {
    for (const Node& item : list.Items()) {
      merge::Expectation& one = rules.expect.emplace_back();
      item.ReadKeys({{"metric", &one.metric, kNeeded}, {"when", &one.when}, {"hint", &one.hint}});
    }
  };
  const auto read_inexact = [&](const Node& list) {
    for (const Node& item : list.Items()) {
      merge::Inexactness& one = rules.inexact.emplace_back();
      item.ReadKeys({{"metric", &one.metric, kNeeded},
                     {"with_replicas", &one.with_replicas},
                     {"why", &one.why, kNeeded},
                     {"hint", &one.hint}});
    }
  };
  top.ReadKeys(
      {{"rules", [&](const Node& list) { std::ranges::move(ReadRules(list), std::back_inserter(rules.rules)); }},
       {"engine_marker", [&](const Node& name) { marker = {name.Text()}; }},
       {"startup_metric", [&](const Node& name) { config.roster.startup_metrics = {name.Text()}; }},
       {"ranks_from_label", [&](const Node& label) { ReadRanksFromLabel(label, config); }},
       {"server", [&](const Node& server) { ReadServerProfile(server, config); }},
       {"expect", read_expect},
       {"inexact", read_inexact},
       {"signals", [&](const Node& signals) { ReadSignals(signals, config); }},
       {"latency", [&](const Node& latency) { ReadLatency(latency, config.health.latency); }},
       {"views", [&](const Node& views) { ReadViews(views, config); }}});
  if (marker.empty()) return;
  const merge::Policy policy = rules.For(marker.front(), Type::kGauge, {Fold::kMostRecent});
  config.roster.marker = roster::Marker(marker, policy.replicas ? *policy.replicas : merge::LabelNames());
}

void CheckRulesKeepRanks(const Config& config) {
  const std::string& label = config.ranks_from_label;
  for (const merge::Rule& rule : config.rules.rules) {
    const bool drops = rule.drop_labels && std::ranges::count(*rule.drop_labels, label) > 0;
    const bool folds = rule.replicas && std::ranges::count(*rule.replicas, label) > 0;
    const bool selects = rule.across_ranks && rule.series && rule.series->Mentions(label);
    if (label.empty() || !(drops || folds || selects)) continue;
    throw Refusal(
        fmt::format("{}: {} is the rank label under the profile {}, so {}. /metrics/combined merges the ranks, and an "
                    "empty layout.ranks_from_label makes it an ordinary label",
                    rule.origin, label, config.profile,
                    selects ? "across_ranks cannot depend on it" : "drop_labels and replicas cannot name it"));
  }
}

Config WithProfile(Config config, std::string_view profile, const OverProfile& over) {
  config.profile = profile;
  // By itself, the profile `none` serves nothing beyond what Python's collector would give.
  const bool as_python = profile == "none" && !config.profile_is_picked;
  config.rules.keeps_dead_writers = as_python;
  config.keep_deleted = over.keep_deleted.value_or(!as_python);
  config.names_usage = over.application_usage.has_value();
  config.application_usage = over.application_usage.value_or(!as_python);
  AddProfile(config);
  ReadRanksFromLabel(over.ranks_from_label, config);
  ReadSignals(over.signals, config);
  for (const auto& [name, expression] : over.signals.Pairs()) config.health.own_signals.insert(name);
  for (const auto& [name, signal] : config.health.signals) {
    for (const std::string_view family : signal.Families()) config.roster.signal_metrics.emplace(family);
  }
  ReadViews(over.views, config);
  if (!config.names_rank_label && config.labels.Find(config.ranks_from_label)) {
    over.labels[config.ranks_from_label].Refuse(
        fmt::format("under the profile {} this is the rank label; rename one, or set layout.label", profile));
  }
  CheckRulesKeepRanks(config);
  // Until `auto` has found a server, a rank that should have engines is starting.
  if (config.roster.marker.names().empty() && !config.awaits_server()) config.layout.engines = 0;
  return config;
}

}  // namespace

std::vector<merge::Rule> ReadRules(const Node& list) {
  std::vector<merge::Rule> rules;
  for (const Node& item : list.Items()) rules.push_back(ReadRule(item));
  return rules;
}

bool IsBuiltInProfile(const std::string& profile) {
  return profile == "none" || profile == "auto" || std::ranges::count(BuiltInServers(), profile) > 0;
}

void ReadProfile(const Sources& sources, const OverProfile& over, Config& config) {
  const std::string name = NameOfProfile(sources, over.profile);
  const bool has_engines = config.layout.engines > 0;
  std::vector<Config> variants;
  config.profile_is_picked = name == "auto";
  variants.push_back(WithProfile(config, config.profile_is_picked ? "none" : name, over));
  for (const std::string& server : BuiltInServers()) {
    try {
      if (config.profile_is_picked) variants.push_back(WithProfile(config, server, over));
    } catch (const Refusal&) {
      // A file that names no profile need not suit every server. `profile_mismatch` tells if that one turns up.
      if (over.profile || !sources.profile.empty()) throw;
    }
  }
  if (has_engines && std::ranges::all_of(variants, [](const Config& one) { return one.layout.engines == 0; }))
    over.engines.Refuse("it needs a profile that has an engine_marker");
  for (const auto& [view, definition] : variants.front().views) {
    if (std::ranges::all_of(variants, [&view = view](const Config& one) { return one.views.at(view).metrics.empty(); }))
      over.views[view].Refuse(fmt::format("it has no metrics, and the profile {} has no view of this name", name));
  }
  // Until a server is found, its views are known by name and have no metrics, its marker tells its run from others, and
  // its command tells that it is starting.
  std::vector<std::string> markers;
  for (const Config& variant : variants) {
    for (const auto& [view, definition] : variant.views) variants.front().views.try_emplace(view);
    std::ranges::copy(variant.roster.marker.names(), std::back_inserter(markers));
    if (!variant.awaits_server() && config.profile_is_picked)
      variants.front().server.commands_by_profile[variant.profile] = variant.server.profile.commands;
  }
  if (config.profile_is_picked) variants.front().roster.marker = roster::Marker(markers);
  config = variants.front();
  if (!config.profile_is_picked) return;
  config.profile = name;
  for (Config& variant : variants) config.choices.push_back(std::make_shared<const Config>(std::move(variant)));
}

}  // namespace multiproc::config
