#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "multiproc/health/work_tracker.h"
#include "multiproc/roster/roster.h"

namespace multiproc::health {

/// What one reading found of a rank.
struct RankFacts {
  std::shared_ptr<const roster::Roster> roster;
  std::shared_ptr<const Workload> workload = std::make_shared<Workload>();
  std::uint64_t serial = NextSerial();  ///< In the order in which they were found.
};

/// One rank at one reading. Times are in Unix seconds.
struct RankHealth : RankFacts {
  Verdict verdict;
  double since = 0;
  std::optional<double> last_progress;

  const Signals& signals() const { return workload->signals; }
  bool is_up() const { return roster->state == roster::RankState::kUp; }
  /// It shows no engine, living or dead, and yet has made progress.
  bool may_have_lost_engine() const { return roster->awaits_first_engine && ValueOf(signals(), kProgress) > 0; }
};

using HealthByRank = std::map<RankId, RankHealth>;

/// The health of every rank of one service, over time. Safe from any thread, and no rank waits for another.
class Monitor {
 public:
  /// `is_halted` tells whether a process is stopped or frozen.
  explicit Monitor(std::function<bool(const host::Identity&)> is_halted = host::IsHalted)
      : is_halted_(std::move(is_halted)) {}

  /// The values were read between `began` and `ended`.
  RankHealth Judge(RankId rank, RankFacts facts, Clock::duration stall_after, Clock::time_point began,
                   Clock::time_point ended);
  /// Forgets every other rank.
  void KeepOnly(const HealthByRank& ranks);

 private:
  struct RankRecord {
    std::mutex mutex;
    std::uint64_t serial = 0;  ///< Of the newest facts.
    WorkTracker work;
    Verdict verdict;
    double since = WallSeconds();
    std::optional<double> last_progress;
  };

  std::shared_ptr<RankRecord> RecordOf(RankId rank);

  std::function<bool(const host::Identity&)> is_halted_;
  std::mutex mutex_;
  std::map<RankId, std::shared_ptr<RankRecord>> ranks_;
};

}  // namespace multiproc::health
