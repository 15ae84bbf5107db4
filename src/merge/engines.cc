#include "multiproc/merge/engines.h"

#include <algorithm>

namespace multiproc::merge {
namespace {

Engines Find(const snapshot::Snapshot& snapshot, RankId rank, const snapshot::Metric* marker,
             std::span<const snapshot::Metric* const> engine_gauges, const Tally& shards) {
  const snapshot::EngineHistory& history = snapshot.engine_history;
  const auto has_set = [&](const snapshot::Shard& shard, const snapshot::HeldEntries& holding) {
    return HasSet(shard, holding, snapshot.rank_label, rank);
  };
  std::vector<const snapshot::Shard*> candidates;
  const auto nominate = [&](const snapshot::Shard& shard, const snapshot::HeldEntries& holding) {
    if (has_set(shard, holding) && !history.disproved.contains(&shard)) candidates.push_back(&shard);
  };
  Engines engines{.marked = !rank && !history.lost.empty()};
  if (marker != nullptr) {
    snapshot.ForEachHolderNotDead(*marker, nominate);
    engines.marked =
        engines.marked || !candidates.empty() ||
        std::ranges::any_of(marker->holders, [&](const auto& holder) { return has_set(*holder.first, holder.second); });
  }
  if (!engines.marked) {
    for (const snapshot::Metric* gauge : engine_gauges) snapshot.ForEachHolderNotDead(*gauge, nominate);
  }
  engines.down = engines.marked ? candidates.empty() : shards.total() > 0 && shards.MostAlive() == Liveness::kDead;
  for (const snapshot::Shard* shard : ChooseEngines(std::move(candidates))) {
    if (engines.places.try_emplace(shard->name.id, engines.ids.size()).second) engines.ids.push_back(shard->name.id);
  }
  return engines;
}

}  // namespace

Engines FindEngines(const snapshot::Snapshot& snapshot, const snapshot::Metric* marker,
                    std::span<const snapshot::Metric* const> engine_gauges) {
  return Find(snapshot, std::nullopt, marker, engine_gauges, snapshot.shard_tally);
}

Engines FindEnginesOf(int rank, const snapshot::Snapshot& snapshot, const snapshot::Metric* marker,
                      const Tally& shards) {
  return Find(snapshot, rank, marker, {}, shards);
}

}  // namespace multiproc::merge
