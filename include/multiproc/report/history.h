#pragma once

#include <deque>
#include <map>
#include <optional>

#include "multiproc/report/reports.h"
#include "multiproc/service/reading.h"

namespace multiproc::report {

/// Each rank's load over the last ten minutes, for the status page's charts. For one thread at a time.
class History {
 public:
  /// A total, and when it was taken.
  struct TimedTotal {
    double value = 0;
    Clock::time_point time;
  };
  /// One look at a rank. What is not known is left out.
  struct Load {
    std::optional<double> running;
    std::optional<double> queued;
    std::optional<double> cache_usage;
    std::optional<double> workers;
    std::optional<double> memory_bytes;
    std::optional<TimedTotal> tokens;
    std::optional<TimedTotal> cpu_seconds;
  };
  using Loads = std::map<RankId, Load>;

  /// The reading must cover all ranks.
  static Loads LoadsOf(const service::Reading& reading, Clock::time_point now);

  /// Forgets the ranks that are not among `looks`. The newest look is always kept, and older ones some seconds apart.
  void Record(const Loads& looks, Clock::time_point now);
  /// Times are given as seconds before the last `Record`.
  json::value Report() const;

 private:
  struct Point : Load {
    Clock::time_point time;
    std::optional<double> tokens_per_second;
    std::optional<double> cpu_cores;
  };
  using Points = std::deque<Point>;

  static std::optional<double> RateOf(std::optional<TimedTotal> Load::* total, const Load& look, const Points& earlier);

  std::map<RankId, Points> ranks_;
};

}  // namespace multiproc::report
