#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "multiproc/health/rank_monitor.h"
#include "multiproc/store/overview.h"

namespace multiproc::health {

using HealthByRank = std::map<RankId, RankHealth>;

/// The ranks that one reading serves.
struct ServedRanks {
  struct Examined {
    const locate::DirectoryInfo* directory = nullptr;
    RankFacts facts;
  };

  std::map<RankId, Examined> examined;  ///< Those that it covered.
  std::set<int> labelled;               ///< All that come from the rank label, covered or not.
  bool from_label = false;
};

/// The health of every rank of one service. Safe from any thread, and no rank waits for another.
class Monitor {
 public:
  /// For the known ranks in `only`: those that are expected, or have a directory or a label. A root with no ranks
  /// counts as one.
  HealthByRank Judge(const store::Refreshed& refreshed, const store::Scope& only, const ServedRanks& served,
                     const RankMonitor::Context& context);

 private:
  std::shared_ptr<RankMonitor> MonitorOf(RankId rank);
  void KeepOnly(const std::set<RankId>& ranks);

  std::mutex mutex_;
  std::map<RankId, std::shared_ptr<RankMonitor>> ranks_;
};

}  // namespace multiproc::health
