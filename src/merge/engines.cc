#include "multiproc/merge/engines.h"

#include <algorithm>

namespace multiproc::merge {
namespace {

void ChooseEngines(std::vector<const snapshot::Shard*> candidates, Engines& engines) {
  std::ranges::sort(candidates, [](const auto* a, const auto* b) { return Prevails(*a, *b); });
  const auto add = [&](const std::string& id) {
    if (engines.places.try_emplace(id, engines.ids.size()).second) engines.ids.push_back(id);
  };
  for (const snapshot::Shard* shard : candidates) {
    // A process that reuses an old engine's pid finds that engine's marker in its shard.
    if (shard->liveness == Liveness::kAlive && !shard->inherited) add(shard->name.id);
  }
  if (engines.ids.empty() && !candidates.empty()) add(candidates.front()->name.id);
}

}  // namespace

Engines FindEngines(const snapshot::Snapshot& snapshot, const snapshot::Metric* marker,
                    std::span<const snapshot::Metric* const> engine_gauges) {
  std::vector<const snapshot::Shard*> candidates;
  const auto nominate = [&](const snapshot::Shard& shard, const snapshot::Holding& holding) {
    if (HasSet(shard, holding)) candidates.push_back(&shard);
  };
  Engines engines;
  if (marker != nullptr) {
    snapshot.ForEachHolderNotDead(*marker, nominate);
    engines.marked = !candidates.empty() || std::ranges::any_of(marker->holders, [](const auto& holder) {
      return HasSet(*holder.first, holder.second);
    });
  }
  if (!engines.marked) {
    for (const snapshot::Metric* gauge : engine_gauges) snapshot.ForEachHolderNotDead(*gauge, nominate);
  }
  const Tally& shards = snapshot.shard_tally;
  engines.down = engines.marked ? candidates.empty() : shards.total() > 0 && shards.MostAlive() == Liveness::kDead;
  ChooseEngines(std::move(candidates), engines);
  return engines;
}

}  // namespace multiproc::merge
