#include "multiproc/store/activity.h"

#include <algorithm>

namespace multiproc::store {

void Activity::operator+=(const Activity& other) {
  writer = std::min(writer, other.writer);
  if (other.engine) engine = std::min(engine.value_or(Liveness::kDead), *other.engine);
  orphaned.insert(orphaned.end(), other.orphaned.begin(), other.orphaned.end());
}

Activity ActivityOf(const snapshot::Snapshot& snapshot, const std::string& marker) {
  Activity activity{.writer = snapshot.shard_tally.MostAlive()};
  const snapshot::Metric* metric = snapshot.Find(marker, Type::kGauge);
  if (metric == nullptr) return activity;
  for (const auto& [shard, holding] : metric->holders) {
    if (!HasSet(*shard, holding)) continue;
    activity.engine = std::min(activity.engine.value_or(Liveness::kDead), shard->liveness);
    if (shard->dead() && shard->evidence != Evidence::kLeaseFree) activity.orphaned.push_back(shard->file.id);
  }
  return activity;
}

std::size_t ChooseInUse(std::span<const Candidate> candidates) {
  const auto claim = [](const Candidate& candidate) {
    const Activity& activity = candidate.activity;
    const bool alive = activity.writer == Liveness::kAlive;
    return std::tuple(activity.has_live_engine(), alive, alive && candidate.served, activity.writer != Liveness::kDead,
                      candidate.newest_birth_ns);
  };
  return std::ranges::max_element(candidates, {}, claim) - candidates.begin();
}

}  // namespace multiproc::store
