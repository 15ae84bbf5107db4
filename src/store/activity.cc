#include "multiproc/store/activity.h"

#include <algorithm>

namespace multiproc::store {
namespace {

using liveness::State;

void AddEngines(const Directory& directory, const std::string& marker, Activity& activity) {
  const auto& metrics = directory.catalog().metrics();
  const auto metric = metrics.find({marker, shard::Type::kGauge});
  if (metric == metrics.end()) return;
  for (const auto& [shard, holding] : metric->second.holders) {
    if (!HasSet(*shard, holding)) continue;
    activity.engine = std::min(activity.engine.value_or(State::kDead), shard->state);
    if (shard->dead() && shard->writer.evidence() != liveness::Evidence::kLeaseFree)
      activity.orphaned.push_back(shard->file.id);
  }
}

std::int64_t NewestBirth(const Directory& directory) {
  std::int64_t newest = 0;
  for (const Shard* shard : directory.shards()) newest = std::max(newest, shard->file.born_ns());
  return newest;
}

}  // namespace

bool HasSet(const Shard& shard, const Holding& holding) {
  return std::ranges::any_of(holding.entries, [&](std::uint32_t entry) { return shard.entries.values[entry] != 0; });
}

Activity ActivityOf(std::span<const Directory* const> directories, const std::string& marker) {
  Activity activity;
  for (const Directory* directory : directories) {
    for (const State state : {State::kUnknown, State::kAlive}) {
      if (directory->writer_tally()[state] > 0) activity.writer = std::min(activity.writer, state);
    }
    if (!activity.has_live_engine()) AddEngines(*directory, marker, activity);
  }
  return activity;
}

Directory* ChooseInUse(std::span<Directory* const> candidates, const Directory* served, const std::string& marker) {
  const auto claim = [&](const Directory* directory) {
    const Activity activity = ActivityOf({&directory, 1}, marker);
    const bool alive = activity.writer == State::kAlive;
    return std::tuple(activity.has_live_engine(), alive, alive && directory == served, activity.writer != State::kDead);
  };
  return std::ranges::max(candidates, [&](const Directory* a, const Directory* b) {
    const auto order = claim(a) <=> claim(b);
    return std::is_eq(order) ? NewestBirth(*a) < NewestBirth(*b) : std::is_lt(order);
  });
}

}  // namespace multiproc::store
