#include "multiproc/snapshot/snapshot.h"

#include <algorithm>

#include "multiproc/base/check.h"

namespace multiproc::snapshot {

const Metric* Snapshot::Find(const std::string& name, Type type) const {
  const auto found = metrics.find({name, type});
  return found == metrics.end() ? nullptr : &found->second;
}

const Shard& Snapshot::LeaderOf(const Metric& metric) const {
  CHECK(metric.newest_holder != nullptr);
  const Shard* leader = metric.newest_holder;
  if (leader->liveness == Liveness::kAlive) return *leader;
  ForEachHolderNotDead(metric, [&](const Shard& shard, const HeldEntries& /*holding*/) {
    if (Prevails(shard, *leader)) leader = &shard;
  });
  return *leader;
}

bool Snapshot::HoldsOnlyZeros() const {
  return troubled.empty() && std::ranges::all_of(shards, [](const Shard* shard) {
           return std::ranges::all_of(shard->entries.values, [](double value) { return value == 0; }) &&
                  shard->entries.left_out.empty();
         });
}

std::vector<const Metric*> FindNamed(const Metrics& metrics, const Names& names) {
  std::set<std::string> stems = names;
  for (const std::string& name : names) {
    stems.emplace(SplitSuffix(name).first);
    if (name.ends_with(kTotal)) stems.emplace(BaseName(name, Type::kCounter));
  }
  std::vector<const Metric*> found;
  for (const std::string& stem : stems) {
    for (auto metric = metrics.lower_bound({stem, Type{}}); metric != metrics.end() && metric->first.first == stem;
         ++metric)
      found.push_back(&metric->second);
  }
  return found;
}

bool HasSet(const Shard& shard, const HeldEntries& holding) {
  return std::ranges::any_of(holding.entries, [&](std::uint32_t entry) { return shard.HasSet(entry); });
}

bool HasSet(const Shard& shard, const HeldEntries& holding, const RankLabel& label, RankId rank) {
  return std::ranges::any_of(holding.entries, [&](std::uint32_t entry) {
    const Key& key = *shard.entries.keys[entry];
    return shard.HasSet(entry) && (!rank || (!key.is_stub() && label.RankOf(key.labels()) == rank));
  });
}

std::vector<const Shard*> ChooseEngines(std::vector<const Shard*> candidates) {
  std::ranges::sort(candidates, [](const Shard* a, const Shard* b) { return Prevails(*a, *b); });
  // A process that reuses an old engine's pid finds that engine's marker in its shard.
  const auto is_unproven = [](const Shard* shard) { return shard->liveness != Liveness::kAlive || shard->inherited; };
  if (std::ranges::all_of(candidates, is_unproven)) {
    candidates.resize(std::min<std::size_t>(candidates.size(), 1));
  } else {
    std::erase_if(candidates, is_unproven);
  }
  return candidates;
}

}  // namespace multiproc::snapshot
