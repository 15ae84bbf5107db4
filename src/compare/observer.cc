#include "multiproc/compare/observer.h"

#include <algorithm>

namespace multiproc::compare {
namespace {

/// Without liveness or the marker, another run or another of a rank's directories might be chosen.
config::Config PinnedConfig(service::Service& service) {
  config::Config config = service.config();
  const std::string& root = service.store().root().path;
  config.layout.roots = {watch::IsGlob(root) ? watch::EscapeGlob(root) : root};
  for (const store::Directory* directory : service.store().directories()) {
    if (directory->rank()) config.layout.expected[*directory->rank()] = directory->folder().path;
  }
  return config;
}

/// Each engine gauge gets a series for every live writer.
std::vector<rules::Rule> KeepWritersApart(std::vector<rules::Rule> rules) {
  for (rules::Rule& rule : rules) {
    rule.across_ranks.reset();
    if (!rule.within_rank || !rule.within_rank->engine) continue;
    rule.within_rank = {.mode = {.fold = shard::Fold::kAll, .live = true}};
    rule.drop = rule.drop.value_or(false);
  }
  rules.push_back({.match = "*", .drop = true});
  return rules;
}

bool HidesShards(const findings::Finding& finding) {
  using enum findings::Code;
  return finding.code == kPermissionDenied || finding.code == kShardDamaged ||
         (finding.code == kLimitExceeded && finding.metric.empty());
}

}  // namespace

Observer::Observer(service::Service& service, const merge::Selector& selector)
    : service_(service), selector_(selector) {
  const config::Config pinned = PinnedConfig(service);
  evidence_.rules = pinned.rules;

  config::Config variant = pinned;
  variant.probe_liveness = false;
  variants_.emplace_back(variant, evidence_.with_dead_writers);
  variant.rules = {};
  variants_.emplace_back(variant, evidence_.without_rules);

  variant = pinned;
  variant.rules.rules = KeepWritersApart(pinned.rules.rules);
  const bool combined = selector.kind == merge::Selector::Kind::kCombined;
  evidence_.by_writer = History({"pid", combined ? pinned.rank_label : ""});
  variants_.emplace_back(variant, evidence_.by_writer);
}

Status Observer::Look(service::Service& service, History& history) {
  if (const Status& read = service.Refresh(store::Depth::kValues); !read) return read;
  history.Look(service.Merge(selector_).tables());
  return {};
}

// Ours comes first and last, so that time alone never lets another merge explain what ours does not.
Status Observer::Look() {
  if (Status looked = Look(service_, evidence_.ours); !looked) return looked;
  for (Variant& variant : variants_) {
    if (Status looked = Look(variant.service, variant.history); !looked) return looked;
  }
  return Look(service_, evidence_.ours);
}

const Evidence& Observer::TakeStock() {
  const findings::Survey survey = service_.Survey();
  evidence_.has_dead_writers = survey.shards[liveness::State::kDead] > 0;
  evidence_.read_whole = std::ranges::none_of(survey.findings, HidesShards);
  for (const merge::RankMerge* rank : service_.merger().ranks()) {
    if (selector_.kind == merge::Selector::Kind::kSingle && rank->directory().rank() != selector_.rank) continue;
    for (const auto& [id, family] : rank->families()) {
      for (std::string& name : merge::ClaimedNames(family.table.name, family.table.type))
        evidence_.sample_names.insert(std::move(name));
    }
  }
  return evidence_;
}

}  // namespace multiproc::compare
