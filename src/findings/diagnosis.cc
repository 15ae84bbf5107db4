#include "multiproc/findings/diagnosis.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/check.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

void Append(Findings& out, const Findings& more) { out.insert(out.end(), more.begin(), more.end()); }

std::set<RankId> KnownRanks(const store::Overview& overview) {
  std::set<RankId> ranks;
  for (const auto& [rank, path] : overview.options->layout.expected) ranks.insert(rank);
  for (const watch::DirectoryInfo& directory : overview.directories) ranks.insert(directory.rank);
  for (const auto& [rank, error] : overview.failures) ranks.insert(rank);
  ranks.erase(std::nullopt);
  if (ranks.empty()) ranks.insert(std::nullopt);
  return ranks;
}

void CheckRank(const RankStatus& status, const store::Overview& overview, Findings& out) {
  const watch::Layout& layout = overview.options->layout;
  const auto add = [&](Code code, std::string seen) { out.push_back({code, RankName(status.rank), std::move(seen)}); };
  if (status.merged == nullptr) {
    if (status.rank && !overview.failures.contains(status.rank)) {
      add(Code::kRankMissing,
          "there is no directory of its own at " + Join(watch::RankPaths(layout, overview.root, *status.rank), " or "));
    }
    return;
  }
  const merge::MergedRank& rank = *status.merged;
  if (rank.shards.total() == 0) {
    add(status.state == RankState::kMissing ? Code::kRankMissing : Code::kNoShards,
        "there are no shards in " + rank.origin);
  } else if (status.state == RankState::kDown) {
    add(Code::kRankDown,
        fmt::format("every {} in {} is dead", rank.plan->engines.marked ? "engine" : "writer", rank.origin));
  }
  if (rank.id && !layout.expected.empty() && !layout.expected.contains(*rank.id))
    add(Code::kRankUnexpected, rank.origin + " exists, but layout.ranks does not list it");
}

void CheckEngines(const merge::MergedRank& rank, Findings& out) {
  const std::vector<std::string>& engines = rank.plan->engines.ids;
  if (engines.size() < 2) return;
  out.push_back({Code::kSeveralEngines, RankName(rank.id),
                 fmt::format("{} live engines write to {}: {}", engines.size(), rank.origin, Join(engines, ", "))});
}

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
      !refreshed.choice->restart_of.empty() || !watch::IsMountPoint(*refreshed.served.front()->fd))
    return;
  out.push_back(
      {Code::kEngineUnseen, root.origin,
       fmt::format("no writer has set {}, and the root is a mount point, so ranks beside it may be hidden", marker), "",
       "If the server is starting, wait for it. If not, mount the root's parent instead of the root."});
}

}  // namespace

std::string_view ToString(RankState state) {
  switch (state) {
    case RankState::kUp:
      return "up";
    case RankState::kDown:
      return "down";
    case RankState::kMissing:
      break;
  }
  return "missing";
}

std::optional<RankStatus> StatusOf(RankId rank, const Observation& observation) {
  const store::Overview& overview = *observation.refreshed.overview;
  const bool expected = rank && overview.options->layout.expected.contains(*rank);
  const auto found = merge::RanksWithId(observation.ranks, rank);
  RankStatus status{.rank = rank, .merged = found.empty() ? nullptr : found.data()};
  if (status.merged == nullptr) {
    if (rank && !expected && !overview.failures.contains(rank)) return std::nullopt;
  } else if (!expected || status.merged->shards.total() > 0) {
    status.state = status.merged->plan->engines.down ? RankState::kDown : RankState::kUp;
  }
  return status;
}

Diagnosis Diagnoser::Diagnose(const Observation& observation, const merge::View& ranks_view, Clock::time_point now) {
  const store::Refreshed& refreshed = observation.refreshed;
  const store::Overview& overview = *refreshed.overview;
  const std::set<RankId> ranks = KnownRanks(overview);
  Diagnosis diagnosis;
  Findings& findings = diagnosis.findings;
  if (!refreshed.status) {
    for (const RankId rank : ranks) diagnosis.ranks.push_back({.rank = rank});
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
  diagnosis.series = ranks_view.series();

  CheckTree(observation, findings);
  if (!observation.compaction_failure.empty())
    findings.push_back({Code::kCompactionFailing, overview.root, observation.compaction_failure});
  for (const RankId rank : ranks) {
    diagnosis.ranks.push_back(StatusOf(rank, observation).value_or(RankStatus{.rank = rank}));
    CheckRank(diagnosis.ranks.back(), overview, findings);
  }
  for (const merge::MergedRank& rank : observation.ranks) {
    CheckEngines(rank, findings);
    if (rank.id) continue;
    ranks.contains(std::nullopt) ? CheckRootAlone(rank, refreshed, findings) : CheckRootBesideRanks(rank, diagnosis);
  }
  for (const watch::DirectoryInfo* directory : refreshed.served) {
    const DirectoryReport& report = observation.reports.at(directory->id);
    Append(findings, report.findings);
    if (ranks.contains(directory->rank)) {
      Append(findings, report.unmet_expectations);
      diagnosis.needs_values = diagnosis.needs_values || report.needs_values;
    }
    diagnosis.shards += report.shards;
    diagnosis.writers += report.writers;
    diagnosis.shard_bytes += report.used_bytes;
  }
  std::ranges::stable_sort(findings, {},
                           [](const Finding& finding) { return std::tie(finding.code, finding.subject); });
  return diagnosis;
}

}  // namespace multiproc::findings
