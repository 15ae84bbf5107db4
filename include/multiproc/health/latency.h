#pragma once

#include <array>
#include <map>
#include <optional>
#include <string_view>

#include "multiproc/merge/merged_rank.h"
#include "multiproc/query/expression.h"

namespace multiproc::health {

// How fast a rank has served lately, from how its totals rose. No verdict goes by this, so no scrape pays for it.

/// The figures that are one rise divided by another.
enum class Quotient : std::uint8_t { kTokenTime, kAcceptance, kPrefixHits };
inline constexpr std::array<std::string_view, 3> kQuotientKeys = {"token_time", "acceptance", "prefix_hits"};

template <typename T>
using ByQuotient = std::array<std::optional<T>, kQuotientKeys.size()>;

/// A profile's `latency`. Several series add up.
struct LatencySettings {
  struct Formula {
    query::Expression of;
    query::Expression per;
    bool is_mean = false;  ///< `of` is a gauge, whose values are weighted by the rise of `per`.
  };

  std::optional<query::Expression> first_token;  ///< A histogram's buckets.
  std::optional<query::Expression> requests;
  ByQuotient<Formula> quotients;
};

/// Cumulative counts, by upper bound.
using BucketCounts = std::map<double, double>;

/// What those expressions give at one time. What has no series yet is nothing, and rises from 0.
struct LatencyTotals {
  struct Terms {
    std::optional<double> of;
    std::optional<double> per;
    bool is_mean = false;
  };

  BucketCounts first_token;
  std::optional<double> requests;
  ByQuotient<Terms> quotients;
};

/// Nothing if a metric that they read is over a limit.
std::optional<LatencyTotals> MeasureLatency(const LatencySettings& settings, const merge::MergedRank& rank);

/// What was counted over some time.
struct Rise {
  struct Fraction {
    double of = 0;
    double per = 0;
  };
  struct Quantile {
    double seconds = 0;
    bool is_over = false;  ///< It is past the top bucket, whose bound `seconds` is.
  };

  /// A total that fell was reset, and adds nothing.
  static Rise Between(const LatencyTotals& earlier, const LatencyTotals& later);

  void operator+=(const Rise& other);
  /// As Prometheus's `histogram_quantile` gives it.
  std::optional<Quantile> FirstToken(double quantile) const;
  std::optional<double> Of(Quotient quotient) const;

  BucketCounts first_token;
  std::optional<double> requests;
  ByQuotient<Fraction> quotients;
};

}  // namespace multiproc::health
