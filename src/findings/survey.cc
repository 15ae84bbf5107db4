#include "multiproc/findings/survey.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

std::set<watch::Rank> KnownRanks(const store::Store& store) {
  std::set<watch::Rank> ranks;
  for (const auto& [rank, path] : store.options().layout.expected) ranks.insert(rank);
  for (const store::Directory* directory : store.directories()) ranks.insert(directory->rank());
  for (const auto& [rank, error] : store.tree().folder_set().failures()) ranks.insert(rank);
  ranks.erase(std::nullopt);
  if (ranks.empty()) ranks.insert(std::nullopt);
  return ranks;
}

void CheckRank(const RankStanding& standing, const store::Store& store, Findings& out) {
  const watch::Layout& layout = store.options().layout;
  const auto add = [&](Code code, std::string seen) {
    out.push_back({code, watch::RankName(standing.rank), std::move(seen)});
  };
  if (standing.merge == nullptr) {
    if (standing.rank && !store.tree().folder_set().failures().contains(standing.rank)) {
      add(Code::kRankMissing, "there is no directory of its own at " +
                                  Join(watch::RankPaths(layout, store.root().path, *standing.rank), " or "));
    }
    return;
  }
  const store::Directory& directory = standing.merge->directory();
  const std::string& path = directory.folder().path;
  if (directory.shards().empty()) {
    add(standing.state == RankState::kMissing ? Code::kRankMissing : Code::kNoShards, "there are no shards in " + path);
  } else if (standing.state == RankState::kDown) {
    add(Code::kRankDown,
        fmt::format("every {} in {} is dead", standing.merge->election().marked ? "engine" : "writer", path));
  }
  if (standing.rank && !layout.expected.empty() && !layout.expected.contains(*standing.rank)) {
    add(Code::kRankUnexpected, path + " exists, but layout.ranks does not list it");
  }
}

/// Returns whether the verdict depends on current values.
bool CheckWriters(const merge::RankMerge& rank, bool has_ranks, Findings& out) {
  const store::Directory& directory = rank.directory();
  const std::vector<std::string>& engines = rank.election().engines;
  if (engines.size() > 1) {
    out.push_back(
        {Code::kSeveralEngines, watch::RankName(directory.rank()),
         fmt::format("{} live engines write to {}: {}", engines.size(), directory.folder().path, Join(engines, ", "))});
  }
  if (!has_ranks || directory.rank() || directory.shards().empty()) return false;
  if (directory.HoldsOnlyZeros()) return true;
  out.push_back(
      {Code::kUnrankedShards, directory.folder().path,
       fmt::format("{} beside the ranks' directories, {} with a live writer",
                   Counted(directory.shards().size(), "shard"), directory.shard_tally()[liveness::State::kAlive])});
  return false;
}

/// A launcher puts the ranks beside its root. Where the root alone is mounted, only the launcher can be seen.
void CheckMountedRoot(const merge::RankMerge& root, const store::Store& store, Findings& out) {
  const store::Directory& directory = root.directory();
  const std::string& marker = store.options().engine_marker;
  if (root.election().marked || root.election().down || !store.root().restart_of.empty() ||
      !directory.catalog().metrics().contains({marker, shard::Type::kGauge}) ||
      !watch::IsMountPoint(directory.folder().fd))
    return;
  out.push_back({Code::kEngineUnseen, directory.folder().path,
                 fmt::format("no writer has set {}, and the root is a mount point, so ranks beside it may be hidden", marker),
                 "", "If the server is starting, wait for it. If not, mount the root's parent instead of the root."});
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

std::optional<RankStanding> StandingOf(watch::Rank rank, const store::Store& store, const merge::Merger& merger) {
  const bool expected = rank && store.options().layout.expected.contains(*rank);
  RankStanding standing{.rank = rank, .merge = merger.Find(rank)};
  if (standing.merge == nullptr) {
    if (rank && !expected && !store.tree().folder_set().failures().contains(rank)) return std::nullopt;
  } else if (!expected || !standing.merge->directory().shards().empty()) {
    standing.state = standing.merge->election().down ? RankState::kDown : RankState::kUp;
  }
  return standing;
}

Survey Surveyor::Take(const store::Store& store, merge::Merger& merger, const Status& refresh) {
  Survey survey;
  Findings& findings = survey.findings;
  const std::set<watch::Rank> ranks = KnownRanks(store);
  if (!refresh) {
    for (const watch::Rank rank : ranks) survey.ranks.push_back({.rank = rank});
    CheckFailure(store, refresh.error(), findings);
    return survey;
  }

  const Limits& limits = store.options().limits;
  const merge::View& view = merger.Plan({});
  if (std::exchange(view_version_, view.version()) != view.version()) {
    of_families_.clear();
    CheckFamilies(view, limits, of_families_);
  }
  if (Clock::now() - disk_checked_ > std::chrono::seconds(1)) {
    disk_checked_ = Clock::now();
    of_disk_.clear();
    CheckDiskSpace(store, of_disk_);
  }
  findings = of_families_;
  findings.insert(findings.end(), of_disk_.begin(), of_disk_.end());
  survey.series = view.series();

  CheckTree(store, findings);
  for (const watch::Rank rank : ranks) {
    survey.ranks.push_back(StandingOf(rank, store, merger).value_or(RankStanding{.rank = rank}));
    CheckRank(survey.ranks.back(), store, findings);
  }
  for (const merge::RankMerge* rank : merger.ranks()) {
    const store::Directory& directory = rank->directory();
    CheckDirectory(directory, limits, findings);
    if (ranks.contains(std::nullopt)) CheckMountedRoot(*rank, store, findings);
    if (CheckWriters(*rank, !ranks.contains(std::nullopt), findings)) survey.needs_values = true;
    if (ranks.contains(directory.rank()) && CheckExpectations(*rank, merger.options().rules, findings))
      survey.needs_values = true;
    survey.shards += directory.shard_tally();
    survey.writers += directory.writer_tally();
    survey.shard_bytes += directory.used_bytes();
  }
  std::ranges::stable_sort(findings, {},
                           [](const Finding& finding) { return std::tie(finding.code, finding.subject); });
  return survey;
}

}  // namespace multiproc::findings
