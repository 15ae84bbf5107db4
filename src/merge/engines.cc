#include "multiproc/merge/engines.h"

#include <algorithm>

#include "multiproc/store/activity.h"

namespace multiproc::merge {
namespace {

using liveness::State;
using store::Shard;

std::vector<std::string> Choose(std::vector<const Shard*> candidates) {
  std::ranges::sort(candidates, [](const Shard* a, const Shard* b) { return store::Prevails(*a, *b); });
  std::vector<std::string> engines;
  for (const Shard* shard : candidates) {
    // A process that reuses an old engine's pid finds that engine's marker in its shard.
    const bool certain = shard->state == State::kAlive && !shard->inherited;
    if (certain && std::ranges::find(engines, shard->name.id) == engines.end()) engines.push_back(shard->name.id);
  }
  if (engines.empty() && !candidates.empty()) engines.push_back(candidates.front()->name.id);
  return engines;
}

}  // namespace

Election Elect(const store::Directory& directory, const store::Metric* marker,
               std::span<const store::Metric* const> engine_gauges) {
  Election election;
  std::vector<const Shard*> candidates;
  if (marker != nullptr) {
    for (const auto& [shard, holding] : marker->holders) {
      if ((shard->dead() && election.marked) || !HasSet(*shard, holding)) continue;
      election.marked = true;
      if (!shard->dead()) candidates.push_back(shard);
    }
  }
  if (!election.marked) {
    for (const store::Metric* gauge : engine_gauges) {
      for (const auto& [shard, holding] : gauge->holders) {
        if (!shard->dead() && HasSet(*shard, holding)) candidates.push_back(shard);
      }
    }
  }
  const store::Tally& shards = directory.shard_tally();
  election.down = election.marked ? candidates.empty() : shards.total() > 0 && shards[State::kDead] == shards.total();
  election.engines = Choose(std::move(candidates));
  return election;
}

}  // namespace multiproc::merge
