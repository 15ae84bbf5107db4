#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/model/metric.h"

namespace multiproc::rules {

/// How a gauge's writers merge in one rank: the engine's value, or a multiprocess mode.
struct Within {
  bool engine = false;
  Mode mode;
};

/// How a gauge's ranks combine.
struct Across {
  enum class Method : std::uint8_t { kSum, kMin, kMax, kMean, kPerRank, kWeighted };

  Method method = Method::kPerRank;
  std::vector<std::string> weighted_by;
  bool chained = false;
  bool prefer_complete = false;  ///< Prefers a metric that is above 0 wherever the gauge is not 0.

  bool operator==(const Across&) const = default;
};

struct Rule {
  std::string match;   ///< A glob on the name in the text format's TYPE line.
  std::string origin;  ///< "file:line".
  std::optional<Within> within_rank;
  std::optional<Across> across_ranks;
  std::optional<std::chrono::milliseconds> max_age;
  std::optional<std::vector<std::string>> drop_labels;
  std::optional<bool> drop;
};

/// Where `when` is above 0 in a rank, or always if it is empty, `metric` must exist there.
struct Expectation {
  std::string metric;
  std::string when;
  std::string hint;
};

/// One key's value for a family, and the rule that it comes from.
template <typename T>
struct Setting {
  const T* value = nullptr;
  const Rule* rule = nullptr;

  explicit operator bool() const { return value != nullptr; }
  const T& operator*() const { return *value; }
  const T* operator->() const { return value; }
};

/// What the rules say of one family. It points into its `RuleSet`.
struct Policy {
  Setting<Within> within_rank;
  Setting<Across> across_ranks;
  Setting<std::chrono::milliseconds> max_age;
  Setting<std::vector<std::string>> drop_labels;
  Setting<bool> drop;

  bool dropped() const { return drop && *drop; }
  bool Drops(const std::string& label) const { return drop_labels && std::ranges::count(*drop_labels, label) > 0; }
  bool by_engine() const { return within_rank && within_rank->engine; }
};

/// The configuration's rules, then the profile's.
struct RuleSet {
  std::vector<Rule> rules;
  std::string engine_marker;
  std::vector<Expectation> expect;

  /// Key by key, the first rule that matches wins. The keys for gauges apply to nothing else.
  Policy For(const std::string& exposed_name, Type type) const;
  /// Whether a weighted mean of some other gauge may depend on this one.
  bool WeighsOthers(const std::string& gauge, const Policy& policy) const;
};

/// With no rule: sum, min and max combine likewise, and the other modes have no natural total.
Across DefaultAcross(Mode mode);

std::string ToString(const Within& within);
std::string ToString(const Across& across);

}  // namespace multiproc::rules
