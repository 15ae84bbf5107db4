#pragma once

#include <map>
#include <optional>
#include <string>

#include "multiproc/health/settings.h"
#include "multiproc/merge/merged_rank.h"

namespace multiproc::health {

/// The signals that health goes by. Each is an amount, so several series add up.
inline constexpr std::string_view kRunning = "running";
inline constexpr std::string_view kQueued = "queued";
inline constexpr std::string_view kOccupied = "occupied";
inline constexpr std::string_view kProgress = "progress";
inline constexpr std::string_view kOtherProgress = "other_progress";
inline constexpr std::string_view kArrivals = "arrivals";
/// An amount too, which is only shown.
inline constexpr std::string_view kTokens = "tokens";
/// A share, which is only shown.
inline constexpr std::string_view kCacheUsage = "cache_usage";

struct Signal {
  std::optional<double> value;  ///< Finite. Nothing if it has no series, or has a `fault`.
  std::string fault;
};

using Signals = std::map<std::string, Signal, std::less<>>;

/// Whether the rank has any metric that the signals read.
bool HasSignals(const SignalExpressions& expressions, const merge::RankPlan& plan);
/// Empty unless it `HasSignals`. The rank must have values.
Signals Evaluate(const Settings& settings, const merge::MergedRank& rank);

/// Keeps each rank's signals for as long as it has the same values. For one set of settings.
class SignalCache {
 public:
  const Signals& Of(const Settings& settings, const merge::MergedRank& rank);

 private:
  std::map<RankId, std::pair<std::weak_ptr<const merge::RankValues>, Signals>> by_rank_;
};

std::optional<double> ValueOf(const Signals& signals, std::string_view name);

}  // namespace multiproc::health
