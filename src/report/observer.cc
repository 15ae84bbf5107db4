#include "multiproc/report/observer.h"

#include <algorithm>

namespace multiproc::report {
namespace {

/// Without liveness or the marker, another run or another of a rank's directories might be chosen.
config::Config PinnedConfig(const service::Reading& reading) {
  config::Config config = *reading.config;
  const std::string& root = reading.refreshed.overview->root;
  config.layout.roots = {locate::LiteralRoot(root)};
  config.layout.discover.reset();
  for (const locate::DirectoryInfo* directory : reading.refreshed.served) {
    if (directory->rank) config.layout.expected[*directory->rank] = directory->path;
  }
  return config;
}

/// Each engine gauge gets a series for every live writer.
std::vector<merge::Rule> KeepWritersApart(std::vector<merge::Rule> rules) {
  for (merge::Rule& rule : rules) {
    rule.across_ranks.reset();
    if (!rule.within_rank || !rule.within_rank->engine) continue;
    rule.within_rank = {.mode = {.fold = Fold::kAll, .live = true}};
    rule.drop = rule.drop.value_or(false);
  }
  rules.emplace_back().drop = true;
  return rules;
}

bool HidesShards(const findings::Finding& finding) {
  return finding.code == "permission_denied" || finding.code == "shard_damaged" ||
         (finding.code == "limit_exceeded" && finding.metric.empty());
}

}  // namespace

Observer::Observer(service::Service& service, service::Reading reading, const merge::Selector& selector)
    : service_(service), reading_(std::move(reading)), selector_(selector) {
  const config::Config pinned = PinnedConfig(reading_);
  merges_.rules = pinned.rules;

  config::Config variant = pinned;
  variant.probe_liveness = false;
  variants_.emplace_back(variant, merges_.with_dead_writers);
  variant.rules = {};
  variant.roster = {};
  variants_.emplace_back(variant, merges_.without_rules);

  variant = pinned;
  variant.rules.rules = KeepWritersApart(pinned.rules.rules);
  const bool combined = selector.kind == merge::Selector::Kind::kCombined;
  merges_.by_writer = SeriesLog({"pid", combined ? reading_.rank_label() : ""});
  variants_.emplace_back(variant, merges_.by_writer);
}

Status Observer::LookAtOurs() {
  reading_ = service_.Read();
  if (reading_.status()) merges_.ours.Look(views_.Merge(reading_, selector_));
  return reading_.status();
}

// Ours comes first and last, so that time alone never lets another merge explain what ours does not.
Status Observer::Look() {
  if (Status looked = LookAtOurs(); !looked) return looked;
  for (Variant& variant : variants_) {
    const service::Reading reading = variant.service.Read();
    if (!reading.status()) return reading.status();
    variant.history.Look(variant.views.Merge(reading, selector_));
  }
  return LookAtOurs();
}

const Merges& Observer::TakeStock() {
  merges_.has_dead_writers = reading_.ServedCounts().shards[Liveness::kDead] > 0;
  merges_.read_whole = std::ranges::none_of(Findings(), HidesShards);
  for (const merge::MergedRank& rank : reading_.ranks) {
    if (selector_.kind == merge::Selector::Kind::kSingle && rank.id != selector_.rank) continue;
    for (const merge::RankFamily& family : rank.plan->families) {
      for (std::string& name : ClaimedNames(family.name(), family.type())) merges_.sample_names.insert(std::move(name));
      if (family.is_gauge()) merges_.written_as[family.name()] = family.leader.name.mode;
    }
  }
  return merges_;
}

}  // namespace multiproc::report
