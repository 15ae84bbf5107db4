#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "multiproc/host/host_watch.h"
#include "multiproc/service/reading.h"

namespace multiproc::service {

/// Gives the ranks of a reading their health, from their shards, the host's processes and what the server has said.
/// Safe from any thread.
class HealthJudge {
 public:
  explicit HealthJudge(host::HostWatch& host) : host_(host) {}

  /// `root` is that of ranks from a label, if the reading covers them all.
  void Judge(std::map<RankId, health::RankFacts> ranks, const health::RankFacts* root, const store::Demand& demand,
             Reading& reading);
  /// Someone asks the server, and tells the monitor what it says.
  void ExpectTestimony() { asks_ = true; }
  health::Monitor& monitor() { return monitor_; }

 private:
  std::shared_ptr<const health::Sightings> sightings();
  std::shared_ptr<const health::Sightings> WatchServer(const std::map<RankId, health::RankFacts>& ranks,
                                                       const store::Demand& demand, const Reading& reading);

  host::HostWatch& host_;
  health::Monitor monitor_;
  std::atomic<bool> asks_ = false;

  std::mutex watch_mutex_;  ///< Guards the next two.
  health::ServerWatch watch_;
  Rosters rosters_;  ///< For when only one rank is read.

  std::mutex sightings_mutex_;
  std::shared_ptr<const health::Sightings> sightings_ = std::make_shared<health::Sightings>();
};

}  // namespace multiproc::service
