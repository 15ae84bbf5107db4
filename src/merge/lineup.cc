#include "multiproc/merge/lineup.h"

#include <algorithm>
#include <map>

namespace multiproc::merge {
namespace {

using Members = std::vector<Member>;
using Reason = Exclusion::Reason;

const Table& TableOf(const Members& members) { return members.front().family->table; }

void Exclude(Lineup& lineup, Members& members, Reason reason, const Members* rival) {
  Exclusion exclusion{.reason = reason, .name = TableOf(members).name, .type = TableOf(members).type};
  if (rival != nullptr) {
    exclusion.rival = TableOf(*rival).name;
    exclusion.rival_type = TableOf(*rival).type;
  }
  exclusion.members = std::exchange(members, {});
  lineup.exclusions.push_back(std::move(exclusion));
}

/// `families` are in order of metric name, so the types of one name are neighbours.
void SettleTypes(Lineup& lineup) {
  Members* kept = nullptr;
  for (Members& members : lineup.families) {
    if (kept == nullptr || kept->front().family->metric->name != members.front().family->metric->name) {
      kept = &members;
    } else if (store::Prevails(Leading(members).family->Leader(), Leading(*kept).family->Leader())) {
      Exclude(lineup, *std::exchange(kept, &members), Reason::kTypeConflict, &members);
    } else {
      Exclude(lineup, members, Reason::kTypeConflict, kept);
    }
  }
}

/// In one shard, the family that came later is the newer.
bool IsNewer(const Members* a, const Members* b) {
  const auto newest = [](const Members& members) {
    const RankFamily* family =
        std::ranges::min(members, store::IsNewer, [](const Member& member) -> const store::Shard& {
          return member.family->Newest();
        }).family;
    const store::Shard* shard = &family->Newest();
    return std::pair(shard, family->metric->holders.at(shard).entries.front());
  };
  const auto [shard_a, entry_a] = newest(*a);
  const auto [shard_b, entry_b] = newest(*b);
  return shard_a == shard_b ? entry_a > entry_b : store::IsNewer(*shard_a, *shard_b);
}

void SettleNames(Lineup& lineup) {
  const auto claims = [](const Members& members) { return ClaimedNames(TableOf(members).name, TableOf(members).type); };
  boost::unordered_flat_map<std::string, Members*, std::hash<std::string>> owners;
  std::vector<Members*> contested;
  for (Members& members : lineup.families) {
    for (std::string& name : claims(members)) {
      const auto [owner, is_new] = owners.emplace(std::move(name), &members);
      if (!is_new) contested.insert(contested.end(), {owner->second, &members});
    }
  }
  std::ranges::sort(contested, IsNewer);
  contested.erase(std::ranges::unique(contested).begin(), contested.end());
  owners.clear();
  for (Members* members : contested) {
    const std::vector<std::string> names = claims(*members);
    const auto taken = std::ranges::find_if(names, [&](const std::string& name) { return owners.contains(name); });
    if (taken != names.end()) {
      Exclude(lineup, *members, Reason::kNameCollision, owners.at(*taken));
    } else {
      for (const std::string& name : names) owners.emplace(name, members);
    }
  }
}

void SettleClipped(Lineup& lineup) {
  for (Members& members : lineup.families) {
    const auto clipped = std::ranges::find_if(members, [](const Member& member) { return member.family->clipped; });
    if (clipped == members.end()) continue;
    const store::Metric& metric = *clipped->family->metric;
    Exclude(lineup, members, metric.cells >= metric.capacity ? Reason::kFamilyLimit : Reason::kTotalLimit, nullptr);
    lineup.exclusions.back().series = metric.cells;
  }
}

}  // namespace

const Member& Leading(std::span<const Member> members) {
  return *std::ranges::min_element(members, store::Prevails,
                                   [](const Member& member) -> const store::Shard& { return member.family->Leader(); });
}

const RankMerge* FindLauncher(std::span<RankMerge* const> ranks) {
  if (ranks.size() < 2) return nullptr;
  const store::Directory& first = ranks.front()->directory();
  return !first.rank() && first.HoldsOnlyZeros() ? ranks.front() : nullptr;
}

Lineup LineUp(std::span<RankMerge* const> ranks, bool combine) {
  const RankMerge* launcher = FindLauncher(ranks);
  std::map<std::pair<std::string_view, shard::Type>, Members> by_metric;
  for (const RankMerge* rank : ranks.subspan(launcher != nullptr ? 1 : 0)) {
    for (const auto& [id, family] : rank->families()) {
      if (!family.policy.dropped()) by_metric[{id.first, id.second}].push_back({rank, &family});
    }
  }
  if (launcher != nullptr && combine) {
    for (const auto& [id, family] : launcher->families()) {
      const auto next = by_metric.lower_bound({id.first, shard::Type{}});
      const bool ranks_have_it = next != by_metric.end() && next->first.first == id.first;
      if (!ranks_have_it && !family.policy.dropped()) by_metric[{id.first, id.second}].push_back({launcher, &family});
    }
  }
  Lineup lineup;
  for (auto& [id, members] : by_metric) lineup.families.push_back(std::move(members));
  for (const auto settle : {SettleTypes, SettleNames, SettleClipped}) {
    settle(lineup);
    std::erase_if(lineup.families, [](const Members& members) { return members.empty(); });
  }
  std::ranges::sort(lineup.families, {},
                    [](const Members& members) -> const std::string& { return TableOf(members).name; });
  return lineup;
}

}  // namespace multiproc::merge
