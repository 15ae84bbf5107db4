#include "profile_reader.h"

#include <fmt/format.h>

#include "health_reader.h"
#include "layout_reader.h"
#include "multiproc/base/embedded.h"
#include "multiproc/base/file.h"
#include "multiproc/merge/built_in.h"
#include "rule_reader.h"
#include "view_reader.h"

namespace multiproc::config {
namespace {

std::string NoSuchProfile(const std::string& path) {
  return fmt::format("there is no file {}; expected {}, auto, none or a path", path, fmt::join(merge::kServers, ", "));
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

std::string TextOr(const Node& node) { return node ? node.Text() : ""; }

void AddProfile(Config& config) {
  const std::string& profile = config.profile;
  if (profile == "none") return;
  const Node top = IsBuiltInProfile(profile)
                       ? Node::Parse(std::string(Embedded(profile + ".yaml")), "profiles/" + profile + ".yaml")
                       : Node::Read(profile);
  top.Keys({"rules", "engine_marker", "startup_metric", "ranks_from_label", "expect", "inexact", "signals", "views"});
  merge::RuleSet& rules = config.rules;
  for (merge::Rule& rule : ReadRules(top["rules"])) rules.rules.push_back(std::move(rule));
  rules.engine_marker = TextOr(top["engine_marker"]);
  rules.startup_metric = TextOr(top["startup_metric"]);
  for (const Node& item : top["expect"].Items()) {
    item.Keys({"metric", "when", "hint"});
    rules.expect.push_back({item["metric"].Text(), TextOr(item["when"]), TextOr(item["hint"])});
  }
  for (const Node& item : top["inexact"].Items()) {
    item.Keys({"metric", "with_replicas", "why", "hint"});
    rules.inexact.push_back(
        {item["metric"].Text(), item["with_replicas"].Texts(), item["why"].Text(), TextOr(item["hint"])});
  }
  ReadRanksFromLabel(top["ranks_from_label"], config);
  ReadSignals(top["signals"], config.health.signals);
  ReadViews(top["views"], config);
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

/// What is served beyond what Python's collector would give. The profile `none` adds none of it by itself.
void ReadAdditions(const Node& top, Config& config) {
  const bool as_python = config.profile == "none" && !config.profile_is_picked;
  config.rules.keeps_dead_writers = as_python;
  const Node deleted = top["deleted_shards"];
  config.keep_deleted = deleted ? deleted.OneOf({"drop", "keep"}) == 1 : !as_python;
  const Node usage = top["process_metrics"];
  config.names_usage = static_cast<bool>(usage);
  config.application_usage = usage ? usage.OneOf({"exporter", "application"}) == 1 : !as_python;
}

Config WithProfile(Config config, std::string_view profile, const Node& top) {
  config.profile = profile;
  ReadAdditions(top, config);
  AddProfile(config);
  ReadRanksFromLabel(top["layout"]["ranks_from_label"], config);
  ReadSignals(top["signals"], config.health.signals);
  ReadViews(top["views"], config);
  if (!config.names_rank_label && config.labels.Find(config.ranks_from_label)) {
    top["labels"][config.ranks_from_label].Refuse(
        fmt::format("under the profile {} this is the rank label; rename one, or set layout.label", profile));
  }
  CheckRulesKeepRanks(config);
  // Until `auto` has found a server, a rank that should have engines is starting.
  if (config.rules.engine_marker.empty() && !config.awaits_server()) config.layout.engines = 0;
  return config;
}

}  // namespace

bool IsBuiltInProfile(const std::string& profile) {
  return profile == "none" || profile == "auto" || std::ranges::count(merge::kServers, profile) > 0;
}

void ReadProfile(const Sources& sources, const Node& top, Config& config) {
  const std::string name = NameOfProfile(sources, top["profile"]);
  const bool has_engines = config.layout.engines > 0;
  std::vector<Config> variants;
  config.profile_is_picked = name == "auto";
  variants.push_back(WithProfile(config, config.profile_is_picked ? "none" : name, top));
  for (const std::string_view server : merge::kServers) {
    try {
      if (config.profile_is_picked) variants.push_back(WithProfile(config, server, top));
    } catch (const Refusal&) {
      // A file that names no profile need not suit every server. `profile_mismatch` tells if that one turns up.
      if (top["profile"] || !sources.profile.empty()) throw;
    }
  }
  if (has_engines && std::ranges::all_of(variants, [](const Config& one) { return one.layout.engines == 0; }))
    top["layout"]["engines"].Refuse("it needs a profile that has an engine_marker");
  for (const auto& [view, definition] : variants.front().views) {
    if (std::ranges::all_of(variants, [&view = view](const Config& one) { return one.views.at(view).metrics.empty(); }))
      top["views"][view].Refuse(fmt::format("it has no metrics, and the profile {} has no view of this name", name));
  }
  // Until a server is found, its views are known by name and have no metrics.
  for (const Config& variant : variants) {
    for (const auto& [view, definition] : variant.views) variants.front().views.try_emplace(view);
  }
  config = variants.front();
  if (!config.profile_is_picked) return;
  config.profile = name;
  for (Config& variant : variants) config.choices.push_back(std::make_shared<const Config>(std::move(variant)));
}

}  // namespace multiproc::config
