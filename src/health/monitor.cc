#include "multiproc/health/monitor.h"

#include <algorithm>

namespace multiproc::health {
namespace {

std::set<RankId> KnownRanks(const store::Overview& overview, const ServedRanks& served) {
  std::set<RankId> ranks(served.labelled.begin(), served.labelled.end());
  for (const auto& [rank, path] : overview.options->layout.expected) ranks.insert(rank);
  for (const locate::DirectoryInfo& directory : overview.directories) ranks.insert(directory.rank);
  for (const auto& [rank, error] : overview.failures) ranks.insert(rank);
  ranks.erase(std::nullopt);
  if (ranks.empty()) ranks.insert(std::nullopt);
  return ranks;
}

bool IsKnown(RankId rank, const store::Overview& overview, const ServedRanks& served) {
  if (!rank) return KnownRanks(overview, served).contains(rank);
  return overview.options->layout.expected.contains(*rank) || overview.failures.contains(rank) ||
         served.examined.contains(rank) ||
         std::ranges::binary_search(overview.directories, rank, {}, &locate::DirectoryInfo::rank);
}

Error WhyAbsent(RankId rank, const store::Refreshed& refreshed, bool from_label) {
  if (!refreshed.status) return refreshed.status.error();
  const auto failure = refreshed.overview->failures.find(rank);
  if (failure != refreshed.overview->failures.end()) return Error{"cannot read " + failure->second.message};
  const auto ignored =
      std::ranges::find(refreshed.overview->ignored, rank, [](const auto& one) { return one.site.rank; });
  if (ignored != refreshed.overview->ignored.end()) return Error{ignored->site.path + " is not read"};
  return Error{from_label ? "it is expected, and has no series" : "it is expected, and has no directory",
               Cause::kNotFound};
}

}  // namespace

HealthByRank Monitor::Judge(const store::Refreshed& refreshed, const store::Scope& only, const ServedRanks& served,
                            const RankMonitor::Context& context) {
  const store::Overview& overview = *refreshed.overview;
  std::set<RankId> ranks;
  if (!only) {
    ranks = KnownRanks(overview, served);
    KeepOnly(ranks);
  } else if (IsKnown(*only, overview, served)) {
    ranks = {*only};
  }
  HealthByRank health;
  for (const RankId rank : ranks) {
    const auto examined = served.examined.find(rank);
    if (examined == served.examined.end()) {
      health.emplace(rank, MonitorOf(rank)->JudgeAbsent(WhyAbsent(rank, refreshed, served.from_label)));
      continue;
    }
    const auto& [directory, facts] = examined->second;
    const bool expected = rank && overview.options->layout.expected.contains(*rank);
    health.emplace(rank, MonitorOf(rank)->Judge(facts, *directory, expected, context));
  }
  return health;
}

std::shared_ptr<RankMonitor> Monitor::MonitorOf(RankId rank) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<RankMonitor>& monitor = ranks_[rank];
  if (!monitor) monitor = std::make_shared<RankMonitor>();
  return monitor;
}

void Monitor::KeepOnly(const std::set<RankId>& ranks) {
  std::vector<std::shared_ptr<RankMonitor>> gone;
  std::unique_lock lock(mutex_);
  std::erase_if(ranks_, [&](const auto& rank) {
    if (!ranks.contains(rank.first)) gone.push_back(rank.second);
    return !ranks.contains(rank.first);
  });
  lock.unlock();
  if (!ranks.contains(std::nullopt)) return;
  // A root whose ranks were all deleted stands for them.
  for (const auto& monitor : gone) MonitorOf(std::nullopt)->Inherit(*monitor);
}

}  // namespace multiproc::health
