#include "multiproc/merge/engines.h"

#include <algorithm>

namespace multiproc::merge {

Engines FindEngines(const snapshot::Snapshot& snapshot, const snapshot::Metric* marker,
                    std::span<const snapshot::Metric* const> engine_gauges) {
  const snapshot::EngineHistory& history = snapshot.engine_history;
  std::vector<const snapshot::Shard*> candidates;
  const auto nominate = [&](const snapshot::Shard& shard, const snapshot::Holding& holding) {
    if (HasSet(shard, holding) && !history.disproved.contains(&shard)) candidates.push_back(&shard);
  };
  Engines engines{.marked = !history.lost.empty()};
  if (marker != nullptr) {
    snapshot.ForEachHolderNotDead(*marker, nominate);
    engines.marked =
        engines.marked || !candidates.empty() ||
        std::ranges::any_of(marker->holders, [](const auto& holder) { return HasSet(*holder.first, holder.second); });
  }
  if (!engines.marked) {
    for (const snapshot::Metric* gauge : engine_gauges) snapshot.ForEachHolderNotDead(*gauge, nominate);
  }
  const Tally& shards = snapshot.shard_tally;
  engines.down = engines.marked ? candidates.empty() : shards.total() > 0 && shards.MostAlive() == Liveness::kDead;
  for (const snapshot::Shard* shard : ChooseEngines(std::move(candidates))) {
    if (engines.places.try_emplace(shard->name.id, engines.ids.size()).second) engines.ids.push_back(shard->name.id);
  }
  return engines;
}

}  // namespace multiproc::merge
