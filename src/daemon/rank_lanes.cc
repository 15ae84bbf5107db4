#include "multiproc/daemon/rank_lanes.h"

#include <algorithm>

namespace multiproc::daemon {

RankLanes::~RankLanes() {
  pool_.stop();
  if (!opened_.try_wait()) Open();
  pool_.join();
}

void RankLanes::Submit(endpoints::DataRequest request, http::Respond respond) {
  const std::shared_ptr<Lane> lane = LaneOf(request.scope());
  lane->Submit(std::move(request), std::move(respond));
}

std::shared_ptr<Lane> RankLanes::LaneOf(const store::Scope& scope) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Lane>& lane = lanes_[scope];
  if (lane) return lane;
  const auto turn = [this, scope](Lane& own, const endpoints::RequestHandler::Requests& batch) {
    opened_.wait();
    if (own.handler().Answer(batch)) return;
    // Anyone can ask for any number, so a rank that does not exist keeps nothing.
    const std::lock_guard erasing(mutex_);
    lanes_.erase(scope);
  };
  lane =
      std::make_shared<Lane>([this](std::function<void()> work) { relay_.Post(std::move(work), pool_.get_executor()); },
                             endpoints::RequestHandler(service_, telemetry_, scope, false), turn);
  return lane;
}

void RankLanes::Ping(const std::shared_ptr<void>& token) {
  const std::lock_guard lock(mutex_);
  for (const auto& [scope, lane] : lanes_) lane->Ping(token);
}

void RankLanes::Prune(std::span<const merge::MergedRank> ranks) {
  std::vector<std::shared_ptr<Lane>> pruned;  // A large one is slow to free, so that happens after the lock is.
  const std::lock_guard lock(mutex_);
  std::erase_if(lanes_, [&](const auto& lane) {
    if (!lane.first || !merge::RanksWithId(ranks, *lane.first).empty()) return false;
    pruned.push_back(lane.second);
    return true;
  });
}

}  // namespace multiproc::daemon
