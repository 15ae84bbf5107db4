#include "multiproc/daemon/rank_lanes.h"

#include <algorithm>

#include <boost/asio/strand.hpp>

namespace multiproc::daemon {

RankLanes::~RankLanes() {
  pool_.stop();
  if (!opened_.try_wait()) Open();
  pool_.join();
}

void RankLanes::Submit(endpoints::DataRequest request, http::Respond respond) {
  const std::shared_ptr<Lane> lane = LaneOf(request.selector.rank);
  lane->Submit(std::move(request), std::move(respond));
}

std::shared_ptr<Lane> RankLanes::LaneOf(RankId rank) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Lane>& lane = lanes_[rank];
  if (lane) return lane;
  const auto turn = [this, rank](Lane& own, const endpoints::RequestHandler::Batch& batch) {
    opened_.wait();
    if (own.handler().Answer(batch)) return;
    // Anyone can ask for any number, so a rank that does not exist keeps nothing.
    const std::lock_guard erasing(mutex_);
    lanes_.erase(rank);
  };
  lane = std::make_shared<Lane>(boost::asio::make_strand(pool_),
                                endpoints::RequestHandler(service_, telemetry_, store::Only(rank), false), turn);
  return lane;
}

void RankLanes::ForEach(const Lane::Work& work) {
  const std::lock_guard lock(mutex_);
  for (const auto& [rank, lane] : lanes_) lane->Post(work);
}

void RankLanes::Prune(std::span<const merge::MergedRank> ranks) {
  std::vector<std::shared_ptr<Lane>> pruned;  // A large one is slow to free, so that happens after the lock is.
  const std::lock_guard lock(mutex_);
  std::erase_if(lanes_, [&](const auto& lane) {
    if (!merge::RanksWithId(ranks, lane.first).empty()) return false;
    pruned.push_back(lane.second);
    return true;
  });
}

}  // namespace multiproc::daemon
