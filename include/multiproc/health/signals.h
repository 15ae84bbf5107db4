#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include <boost/container/flat_map.hpp>

#include "multiproc/health/latency.h"
#include "multiproc/merge/merged_rank.h"
#include "multiproc/query/expression.h"

namespace multiproc::health {

/// The signals that health goes by. Each is an amount, so several series add up.
inline constexpr std::string_view kRunning = "running";
inline constexpr std::string_view kQueued = "queued";
inline constexpr std::string_view kDeferred = "deferred";
inline constexpr std::string_view kHeld = "held";
inline constexpr std::string_view kOccupied = "occupied";
inline constexpr std::string_view kProgress = "progress";
inline constexpr std::string_view kOtherProgress = "other_progress";
inline constexpr std::string_view kArrivals = "arrivals";
inline constexpr std::string_view kDepartures = "departures";
inline constexpr std::string_view kPauses = "paused";
/// An amount too, which is only shown.
inline constexpr std::string_view kTokens = "tokens";
/// A share, which is only shown.
inline constexpr std::string_view kCacheUsage = "cache_usage";

/// What an expression gives over a rank's own series.
struct Evaluation {
  query::Vector series;
  std::string fault;  ///< A metric that it reads is there, and cannot be had.
  bool is_over_limit = false;
  bool reads_something = false;
};

Evaluation Evaluate(const query::Expression& expression, const merge::MergedRank& rank);

struct Signal {
  std::optional<double> value;  ///< Finite. Nothing if it has no series, or has a `fault`.
  std::string fault;
  bool reads_something = false;  ///< Otherwise any value is the expression's fallback.
  bool is_shared = false;        ///< It is the same for all the ranks of a directory.

  bool operator==(const Signal&) const = default;
};

using Signals = boost::container::flat_map<std::string, Signal, std::less<>>;

struct Settings {
  std::map<std::string, query::Expression, std::less<>> signals;  ///< The configuration's, over the profile's.
  std::set<std::string, std::less<>> own_signals;  ///< The configuration's, whose names of metrics may be misspelt.
  std::chrono::milliseconds stall_after = std::chrono::minutes(2);
  bool gate_rank_ports = true;
  LatencySettings latency;
  std::vector<std::string> on_incident;  ///< A program and its arguments, which may have `{pid}`.
};

/// What a rank's values say of its work.
struct Workload {
  Signals signals;                  ///< Empty if the rank has no metric that they read.
  std::string doubt;                ///< Why they may show work that is not there.
  std::string hides_progress;       ///< Why they may not show all its progress.
  std::optional<double> last_step;  ///< In Unix time: when a gauge that shows work was set, if it stores that.
};

/// `rank` is a merge of `snapshot`. The result is the same for any that has what the signals read.
Workload MeasureWork(const Settings& settings, const merge::MergedRank& rank, const snapshot::Snapshot& snapshot);

/// For ranks from a label: the signals of the series that have no rank, which are `root`'s. The two that count
/// requests at the API are added up over the `ranks` too.
Signals SharedSignals(const Workload& root, std::span<const Workload* const> ranks);
/// A rank's own, with the shared signals in place of those two and of any that reads nothing in it.
Workload WithShared(Workload own, const Signals& shared);

std::optional<double> ValueOf(const Signals& signals, std::string_view name);
/// The signal `running`, but 0 while `occupied` is.
std::optional<double> RunningOf(const Signals& signals);

}  // namespace multiproc::health
