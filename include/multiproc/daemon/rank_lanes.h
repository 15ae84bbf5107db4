#pragma once

#include <latch>
#include <map>
#include <memory>
#include <mutex>

#include <boost/asio/thread_pool.hpp>

#include "multiproc/daemon/lane.h"

namespace multiproc::daemon {

/// A lane for each rank that is scraped alone, on a small pool of threads. Safe from any thread.
class RankLanes {
 public:
  RankLanes(service::Service& service, telemetry::Telemetry& telemetry) : service_(service), telemetry_(telemetry) {}
  ~RankLanes();
  RankLanes(const RankLanes&) = delete;
  RankLanes& operator=(const RankLanes&) = delete;

  /// Requests wait until this has been called, once.
  void Open() { opened_.count_down(); }
  void Submit(endpoints::DataRequest request, http::Respond respond);
  /// Has each lane run `work`, after what is queued there.
  void ForEach(const Lane::Work& work);
  /// Frees the lanes of the ranks that are not among `ranks`.
  void Prune(std::span<const merge::MergedRank> ranks);

 private:
  /// A rank takes one thread at most, so a small rank waits only if this many others are being answered.
  static constexpr std::size_t kThreads = 4;

  std::shared_ptr<Lane> LaneOf(RankId rank);

  service::Service& service_;
  telemetry::Telemetry& telemetry_;
  std::latch opened_{1};
  boost::asio::thread_pool pool_{kThreads};
  std::mutex mutex_;
  std::map<RankId, std::shared_ptr<Lane>> lanes_;
};

}  // namespace multiproc::daemon
