#pragma once

#include <latch>
#include <map>
#include <memory>
#include <mutex>

#include <boost/asio/thread_pool.hpp>

#include "multiproc/daemon/lane.h"
#include "multiproc/daemon/relay.h"

namespace multiproc::daemon {

/// The lanes that routers and probes use: one for each rank that is asked for alone, and one for the service's health
/// and named views. Their turns run in the relay, or else on a small pool of threads. Safe from any thread.
class RankLanes {
 public:
  RankLanes(service::Service& service, endpoints::Telemetry& telemetry, Relay& relay)
      : service_(service), telemetry_(telemetry), relay_(relay) {}
  ~RankLanes();
  RankLanes(const RankLanes&) = delete;
  RankLanes& operator=(const RankLanes&) = delete;

  /// Requests wait until this has been called, once.
  void Open() { opened_.count_down(); }
  void Submit(endpoints::DataRequest request, http::Respond respond);
  /// As `Lane::Ping`, for each.
  void Ping(const std::shared_ptr<void>& token);

  /// Frees the lanes of the ranks that are not among `ranks`.
  void Prune(std::span<const merge::MergedRank> ranks);

 private:
  /// A rank takes one thread at most, so a small rank waits only if this many others are being answered.
  static constexpr std::size_t kThreads = 4;

  std::shared_ptr<Lane> LaneOf(const store::Scope& scope);

  service::Service& service_;
  endpoints::Telemetry& telemetry_;
  Relay& relay_;
  std::latch opened_{1};
  boost::asio::thread_pool pool_{kThreads};
  std::mutex mutex_;
  std::map<store::Scope, std::shared_ptr<Lane>> lanes_;
};

}  // namespace multiproc::daemon
