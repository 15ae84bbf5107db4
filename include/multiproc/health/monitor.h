#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "multiproc/health/rank_monitor.h"
#include "multiproc/store/overview.h"

namespace multiproc::health {

using HealthByRank = std::map<RankId, RankHealth>;

/// Those that are expected or have a directory. A root with no ranks counts as one.
std::set<RankId> KnownRanks(const store::Overview& overview);

/// The health of every rank of one service. Safe from any thread, and no rank waits for another.
class Monitor {
 public:
  /// For the known ranks that the refresh covered. `facts` has each directory that is served.
  HealthByRank Judge(const store::Refreshed& refreshed, const store::Scope& only,
                     const std::map<watch::DirectoryId, RankFacts>& facts, const RankMonitor::Context& context);

 private:
  std::shared_ptr<RankMonitor> MonitorOf(RankId rank);
  void KeepOnly(const std::set<RankId>& ranks);

  std::mutex mutex_;
  std::map<RankId, std::shared_ptr<RankMonitor>> ranks_;
};

}  // namespace multiproc::health
