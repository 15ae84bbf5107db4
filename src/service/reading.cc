#include "multiproc/service/reading.h"

#include <algorithm>

namespace multiproc::service {
namespace {

Error WhyAbsent(RankId rank, const store::Refreshed& refreshed) {
  if (!refreshed.status) return refreshed.status.error();
  const store::Overview& overview = *refreshed.overview;
  if (const auto failure = overview.failures.find(rank); failure != overview.failures.end())
    return Error{"cannot read " + failure->second.message};
  const auto ignored = std::ranges::find(overview.ignored, rank, [](const auto& one) { return one.site.rank; });
  if (ignored != overview.ignored.end()) return Error{ignored->site.path + " is not read"};
  return Error{
      refreshed.ranks_from_label ? "it is expected, and has no series" : "it is expected, and has no directory",
      Cause::kNotFound};
}

}  // namespace

const merge::MergedRank* Reading::Find(RankId rank) const {
  const auto found = merge::RanksWithId(ranks, rank);
  return found.empty() ? nullptr : found.data();
}

const roster::Roster* Reading::RosterOf(RankId rank) const {
  if (const auto found = rosters.find(rank); found != rosters.end()) return found->second.get();
  const merge::MergedRank* merged = Find(rank);
  return merged != nullptr ? merged->roster.get() : nullptr;
}

ShardCounts Reading::ServedCounts() const {
  ShardCounts sum;
  for (const locate::DirectoryInfo* directory : refreshed.served) {
    const auto own = counts.find(directory->id);
    if (own == counts.end() || !status()) continue;
    sum.shards += own->second.shards;
    sum.writers += own->second.writers;
    sum.bytes += own->second.bytes;
  }
  return sum;
}

bool Reading::Counts(RankId rank) const {
  const auto& expected = refreshed.overview->options->layout.expected;
  if (!expected.empty()) return rank && expected.contains(*rank);
  return health.at(rank).verdict.nuance != health::Nuance::kRemoved;
}

const health::HealthByRank::value_type& Reading::WorstFor(health::Probe probe) const {
  CHECK(!health.empty());
  return *std::ranges::min_element(health, {}, [&](const auto& rank) {
    const health::Verdict& verdict = rank.second.verdict;
    return std::tuple(!Counts(rank.first), verdict.Passes(probe), verdict.health);
  });
}

const std::string& Reading::rank_label() const {
  return refreshed.ranks_from_label && !config->names_rank_label ? config->ranks_from_label : config->rank_label;
}

void AddAbsentRanks(const store::Refreshed& refreshed, const store::Scope& only,
                    std::map<RankId, health::RankFacts>& ranks) {
  const store::Overview& overview = *refreshed.overview;
  const auto add = [&](RankId rank) {
    if (ranks.contains(rank) || (only && *only != rank)) return;
    roster::Roster absent = roster::Absent(WhyAbsent(rank, refreshed));
    const auto running = refreshed.running_on.find(refreshed.ranks_from_label ? std::nullopt : rank);
    if (running != refreshed.running_on.end()) Excuse(absent, running->second);
    ranks[rank].roster = std::make_shared<const roster::Roster>(std::move(absent));
  };
  if (only && ranks.contains(*only) && *only) return;
  for (const auto& [rank, path] : overview.options->layout.expected) add(rank);
  for (const auto& [rank, error] : overview.failures) {
    if (rank) add(rank);
  }
  for (const locate::DirectoryInfo& directory : overview.directories) {
    if (directory.rank) add(directory.rank);
  }
  if (!refreshed.status && !overview.has_ranks()) add(std::nullopt);

  // A root whose ranks were all deleted stands for them.
  const auto root = ranks.find(std::nullopt);
  const auto running =
      std::ranges::find_if(refreshed.running_on, [](const auto& one) { return one.first.has_value(); });
  if (root == ranks.end() || running == refreshed.running_on.end()) return;
  const auto excused = std::make_shared<roster::Roster>(*root->second.roster);
  Excuse(*excused, running->second);
  root->second.roster = excused;
}

}  // namespace multiproc::service
