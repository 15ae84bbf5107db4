#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "multiproc/health/latency.h"
#include "multiproc/report/reports.h"
#include "multiproc/service/reading.h"

namespace multiproc::timeline {

namespace json = boost::json;

/// The load and the latency of each rank, and of the service, over the last ten minutes. For one thread at a time.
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
    std::optional<health::LatencyTotals> latency;
    bool is_rank = true;  ///< A root beside ranks has only a part in the service's figures.
    bool is_up = true;
    bool is_out = false;     ///< It is stalled or down, and so stands out enough.
    bool is_shared = false;  ///< Its signals are the same for every rank.
  };
  using Loads = std::map<RankId, Load>;

  /// The reading must cover all families of all ranks.
  void Record(const service::Reading& reading);
  /// The newest look is always kept, and older ones some seconds apart. So are those of a rank that has gone, in case
  /// it returns.
  void Record(const Loads& looks, Clock::time_point now);

  /// As `/api/history` gives it: the ranks of the last look.
  json::value Report() const;
  /// The same for these ranks, whether they have gone or not.
  json::value Report(const std::set<RankId>& ranks) const;
  std::set<RankId> ranks() const;
  /// Takes in what an earlier daemon reported, before the first look. Throws if it is no such report.
  void Restore(const json::value& report);

  /// All that the looks at a rank, or at a root beside ranks, have seen rise. It never falls.
  health::ByQuotient<health::Rise::Fraction> CountedOf(RankId rank) const;
  /// Adds the newest figures, and the ranks that stand out, to the `StatusReport` of the last look.
  void AddRecent(json::object& status) const;

 private:
  enum Figure : std::uint8_t {
    kRunning,
    kQueued,
    kTokenRate,
    kWorkers,
    kCpuCores,
    kMemory,
    kCacheUsage,  ///< Those before it add up over ranks.
    kRequestRate,
    kMedian,
    kMedianIsOver,
    kP95,
    kP95IsOver,
    kTokenTime,
    kAcceptance,
    kPrefixHits,
    kFigures
  };
  struct Point {
    Clock::time_point time;
    std::array<std::optional<double>, kFigures> figures;
    std::optional<TimedTotal> tokens;
    std::optional<TimedTotal> cpu_seconds;
    bool is_gap = false;  ///< It has no figures, so that no line is drawn through the time after it.
  };
  struct Stretch {
    Clock::time_point from;
    Clock::time_point to;
    health::Rise rise;
  };
  struct Track {
    std::deque<Point> points;
    std::deque<Stretch> stretches;  ///< Those of the last minute.
    std::optional<health::LatencyTotals> totals;
    health::ByQuotient<health::Rise::Fraction> counted;
    bool is_listed = false;
    bool is_out = false;

    void Add(const Point& point);
    void Count(const Stretch& stretch);
    void AddUp(const health::Rise& rise);
    void FillInLatency(Point& point) const;
    std::optional<double> RateOf(std::optional<TimedTotal> Point::* total, const Point& newest) const;
    json::object Newest() const;
    json::object Columns(Clock::time_point now) const;
    void Restore(const json::value& columns, Clock::time_point then);
  };

  static Point SumOf(const std::vector<Point>& ranks, Clock::time_point now);
  json::object Standouts() const;

  std::map<RankId, Track> ranks_;
  Track service_;
  Clock::time_point last_look_;
  std::weak_ptr<const config::Config> config_;
  std::map<RankId, std::weak_ptr<const merge::RankValues>> measured_;  ///< What each track's `totals` are of.
};

}  // namespace multiproc::timeline
