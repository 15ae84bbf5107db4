#include "multiproc/findings/diagnosis.h"

#include <algorithm>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/check.h"
#include "multiproc/base/text.h"
#include "multiproc/merge/built_in.h"

namespace multiproc::findings {
namespace {

void Append(Findings& out, const Findings& more) { out.insert(out.end(), more.begin(), more.end()); }

void CheckRootBesideRanks(const merge::MergedRank& root, Diagnosis& diagnosis) {
  if (root.shards.total() == 0) return;
  if (root.only_zeros) {
    diagnosis.needs_values = true;
    return;
  }
  diagnosis.findings.push_back({Code::kUnrankedShards, root.origin,
                                fmt::format("{} beside the ranks' directories, {} with a live writer",
                                            Counted(root.shards.total(), "shard"), root.shards[Liveness::kAlive])});
}

/// A launcher puts the ranks beside its root. Where the root alone is mounted, only the launcher can be seen.
void CheckRootAlone(const merge::MergedRank& root, const store::Refreshed& refreshed, Findings& out) {
  const merge::RankPlan& plan = *root.plan;
  const std::string& marker = plan.rules->engine_marker;
  if (plan.engines.marked || plan.engines.down || plan.Find(marker) == nullptr ||
      !refreshed.choice->restart_of.empty() || !locate::IsMountPoint(*refreshed.served.front()->fd))
    return;
  out.push_back(
      {Code::kEngineUnseen, root.origin,
       fmt::format("no writer has set {}, and the root is a mount point, so ranks beside it may be hidden", marker), "",
       "If the server is starting, wait for it. If not, mount the root's parent instead of the root."});
}

void CheckUsage(const Observation& observation, Findings& out) {
  if (!observation.usage || !observation.insists_on_usage) return;
  for (const auto& [rank, usage] : *observation.usage) {
    if (usage.is_unseen) out.push_back({Code::kProcessesUnseen, RankName(rank), "/proc does not show all its writers"});
  }
}

void CheckUpkeep(const Upkeep& upkeep, const std::string& root, std::size_t dead_shards, Findings& out) {
  constexpr std::size_t kPileOfShards = 500;
  if (!upkeep.state_trouble.empty()) out.push_back({Code::kStateUnusable, "state_dir", upkeep.state_trouble});
  if (upkeep.compacts && !upkeep.compaction_failure.empty())
    out.push_back({Code::kCompactionFailing, root, upkeep.compaction_failure});
  const std::size_t staying = upkeep.compacts ? std::min(dead_shards, upkeep.left_uncompacted) : dead_shards;
  if (staying >= kPileOfShards)
    out.push_back({Code::kShardsPilingUp, root, fmt::format("{} shards are of writers that have ended", dead_shards)});
}

void CheckProfile(const Observation& observation, Findings& out) {
  for (const std::string& server : observation.servers) {
    if (observation.profile.empty() || server == observation.profile) continue;
    out.push_back(
        {Code::kProfileMismatch, server,
         fmt::format("the shards have {}:* metrics, and the profile is {}", server, observation.profile), "",
         fmt::format("Use --profile {0}, or set profile to {0} or auto. Two servers need a directory each.", server)});
  }
}

}  // namespace

std::optional<health::RankState> ServedState(RankId rank, const Observation& observation) {
  using enum health::RankState;
  const auto known = observation.health.find(rank);
  // An empty directory has no stale numbers to hold back.
  if (known != observation.health.end())
    return known->second.state == kDown && known->second.never_used ? kUp : known->second.state;
  if (rank) return std::nullopt;
  const auto root = merge::RanksWithId(observation.ranks, rank);
  if (root.empty()) return kMissing;
  return root.front().plan->engines.down ? kDown : kUp;
}

void Diagnoser::CheckModesAndRules(const Observation& observation, Findings& out) {
  std::vector<std::shared_ptr<const RuleUses>> uses;
  std::set<std::string_view> gauges;
  for (const locate::DirectoryInfo* directory : observation.refreshed.served) {
    const DirectoryReport& report = observation.reports.at(directory->id);
    uses.push_back(report.rule_uses);
    std::ranges::copy_if(report.suspect_gauges, std::back_inserter(out),
                         [&](const Finding& finding) { return gauges.insert(finding.subject).second; });
  }
  if (uses != rule_uses_) {
    of_rules_ = FindUnusedRules(uses, observation.ranks);
    rule_uses_ = std::move(uses);
  }
  Append(out, of_rules_);
}

Diagnosis Diagnoser::Diagnose(const Observation& observation, const merge::View& ranks_view, Clock::time_point now) {
  const store::Refreshed& refreshed = observation.refreshed;
  const store::Overview& overview = *refreshed.overview;
  const health::HealthByRank& ranks = observation.health;
  Diagnosis diagnosis;
  for (const auto& [rank, health] : ranks) {
    const auto merged = merge::RanksWithId(observation.ranks, rank);
    diagnosis.ranks.push_back({rank, health, merged.empty() ? nullptr : merged.data()});
    diagnosis.needs_values = diagnosis.needs_values || health.needs_values;
    diagnosis.has_signals = diagnosis.has_signals || !health.signals.empty();
  }
  Findings& findings = diagnosis.findings;
  if (!refreshed.status) {
    CheckFailure(refreshed, findings);
    return diagnosis;
  }
  CHECK(observation.reports.size() == overview.directories.size());

  if (std::exchange(view_serial_, ranks_view.serial()) != ranks_view.serial()) {
    of_families_.clear();
    CheckFamilies(ranks_view, overview.options->limits, of_families_);
  }
  if (now >= next_disk_check_) {
    next_disk_check_ = now + std::chrono::seconds(1);
    of_disk_.clear();
    CheckDiskSpace(refreshed, of_disk_);
  }
  Append(findings, of_families_);
  Append(findings, of_disk_);
  if (now >= next_folder_check_ || folders_checked_for_.lock() != refreshed.overview) {
    const Clock::duration before = ThreadCpuTime();
    of_folders_.clear();
    CheckFolders(overview, of_folders_);
    folders_checked_for_ = refreshed.overview;
    next_folder_check_ = now + std::max<Clock::duration>(std::chrono::seconds(1), 10'000 * (ThreadCpuTime() - before));
  }
  Append(findings, of_folders_);
  diagnosis.series = ranks_view.series();

  CheckTree(observation, findings);
  CheckProfile(observation, findings);
  CheckUsage(observation, findings);
  for (const auto& [path, deleted] : refreshed.deleted) CheckDeletions(deleted, {}, path, findings);
  CheckModesAndRules(observation, findings);
  const bool from_label = merge::AreFromLabel(observation.ranks);
  for (const RankStatus& status : diagnosis.ranks) CheckRank(status, overview, from_label, findings);
  for (const merge::MergedRank& rank : observation.ranks) {
    CheckEngines(rank, overview.options->layout, findings);
    if (rank.id) continue;
    if (from_label) {
      CheckRankLabel(rank, overview.options->rank_label, findings);
    } else {
      ranks.contains(std::nullopt) ? CheckRootAlone(rank, refreshed, findings) : CheckRootBesideRanks(rank, diagnosis);
    }
  }
  for (const locate::DirectoryInfo* directory : refreshed.served) {
    const DirectoryReport& report = observation.reports.at(directory->id);
    Append(findings, report.findings);
    const auto is_its_rank = [&](const auto& rank) {
      return ranks.contains(rank.id) && rank.origin == directory->path;
    };
    if (from_label || std::ranges::any_of(observation.ranks, is_its_rank)) {
      Append(findings, report.unmet_expectations);
      diagnosis.needs_values = diagnosis.needs_values || report.needs_values;
    }
    diagnosis.shards += report.shards;
    diagnosis.writers += report.writers;
    diagnosis.shard_bytes += report.used_bytes;
  }
  CheckUpkeep(observation.upkeep, overview.root, diagnosis.shards[Liveness::kDead], findings);
  std::ranges::stable_sort(findings, {},
                           [](const Finding& finding) { return std::tie(finding.code, finding.subject); });
  return diagnosis;
}

}  // namespace multiproc::findings
