#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "multiproc/base/metric.h"
#include "multiproc/query/expression.h"

namespace multiproc::merge {

/// How a gauge's writers merge in one rank: the engine's value, or a multiprocess mode.
struct Within {
  bool engine = false;
  Mode mode;
  bool keeps_fold = false;  ///< It is `live`: the mode that the gauge was written with, without dead writers.
};

/// By `Across::Method`, but for the last, which is no single word.
inline constexpr std::array<std::string_view, 6> kMethods = {"sum", "min", "max", "mean", "per_rank", "omit"};

/// How a gauge's ranks combine.
struct Across {
  enum class Method : std::uint8_t { kSum, kMin, kMax, kMean, kPerRank, kOmit, kWeighted };

  Method method = Method::kPerRank;
  std::vector<std::string> weighted_by;
  bool chained = false;
  bool prefer_complete = false;  ///< Prefers a metric that is above 0 wherever the gauge is not 0.

  bool operator==(const Across&) const = default;
};

using LabelNames = std::vector<std::string>;

/// What a rule's key can apply to.
enum class KeyScope : std::uint8_t { kAnyFamily, kGauges, kTimedGauges };

/// The keys that say what a rule does. A rule holds values for some, and a policy knows which rule gives each.
template <template <typename> class Slot>
struct RuleKeys {
  Slot<Within> within_rank;
  Slot<Across> across_ranks;
  Slot<std::chrono::milliseconds> max_age;
  Slot<std::string> times_from;
  Slot<bool> unset_is_zero;
  Slot<LabelNames> replicas;
  Slot<LabelNames> drop_labels;
  Slot<bool> drop;
};

/// Calls `visit` with each key's name and scope, and with its slot in each of the `sets`. Reading, matching, reports
/// and findings all go by this.
void ForEachKey(auto visit, auto&... sets) {
  using enum KeyScope;
  visit("within_rank", kGauges, sets.within_rank...);
  visit("across_ranks", kGauges, sets.across_ranks...);
  visit("max_age", kAnyFamily, sets.max_age...);
  visit("times_from", kTimedGauges, sets.times_from...);
  visit("unset_is_zero", kTimedGauges, sets.unset_is_zero...);
  visit("replicas", kAnyFamily, sets.replicas...);
  visit("drop_labels", kAnyFamily, sets.drop_labels...);
  visit("drop", kAnyFamily, sets.drop...);
}

struct Rule : RuleKeys<std::optional> {
  std::string match = "*";                ///< A glob on the name in the text format's TYPE line.
  std::optional<query::Matchers> series;  ///< If it is for only some of a family's series.
  std::string series_text;                ///< Those matchers as they were written, with their braces.
  std::vector<Mode> written_as;           ///< If there are any, it is only for gauges with one of them.
  std::string origin;                     ///< "file:line".

  /// Each key that it sets, with its value in words.
  std::vector<std::pair<std::string_view, std::string>> Settings() const;
  /// `written`: the family's mode, if it is a gauge.
  bool FitsMode(std::optional<Mode> written) const;
  std::string MatchAsWritten() const;
};

/// Where `when` is above 0 in a rank, or always if it is empty, `metric` must exist there.
struct Expectation {
  std::string metric;
  std::string when;
  std::string hint;
};

/// `metric` is known to be wrong on a server that has replicas along any of these labels.
struct Inexactness {
  std::string metric;
  LabelNames with_replicas;
  std::string why;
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

/// What the rules say of one family, or of one series. It points into its `RuleSet`.
struct Policy : RuleKeys<Setting> {
  /// All the rules for the family, if any has label matchers. Its settings are from those that have none.
  std::vector<const Rule*> by_series;
  Labels rank_labels;  ///< As in the snapshot, since matchers may name them.
  bool is_gauge = false;
  bool keeps_dead_writers = true;  ///< As in `RuleSet`.

  /// The policy for one series of the family.
  Policy For(const Labels& labels) const;
  /// Whether some of the family's series may have a value for this key of a rule.
  template <typename T>
  bool MaySet(std::optional<T> RuleKeys<std::optional>::* key) const {
    return std::ranges::any_of(by_series, [key](const Rule* rule) { return rule->series && (rule->*key); });
  }

  /// Whether no series is left.
  bool dropped() const;
  /// Whether a gauge of mode `all` keeps, of its dead writers' series, only those that no live writer stands for.
  bool thins_dead_writers() const { return !keeps_dead_writers && !within_rank; }
  bool by_engine() const { return within_rank && within_rank->engine; }
  bool IsReplicaLabel(std::string_view label) const { return replicas && std::ranges::count(*replicas, label) > 0; }
  /// With such a label the ranks would never meet, so the combined view removes it. On a gauge, `pid` is always ours.
  bool KeepsRanksApart(std::string_view label) const { return IsReplicaLabel(label) || (is_gauge && label == "pid"); }
  bool omitted_from_combined() const { return across_ranks && across_ranks->method == Across::Method::kOmit; }
  bool Drops(std::string_view label) const { return drop_labels && std::ranges::count(*drop_labels, label) > 0; }
  /// Replicas must stay apart until they have been counted once.
  bool DropsWithWriters(std::string_view label) const { return Drops(label) && !IsReplicaLabel(label); }
  /// The dropped labels that nothing has a use for.
  LabelNames DroppedOnReading() const;
};

/// The configuration's rules, then the profile's.
struct RuleSet {
  std::vector<Rule> rules;
  std::size_t own_count = 0;  ///< How many of them are the configuration's.
  /// As in Python, a gauge of mode `all` that has no rule keeps a series for every writer that has ever run.
  bool keeps_dead_writers = true;
  std::vector<Expectation> expect;
  std::vector<Inexactness> inexact;

  std::span<const Rule> own() const { return std::span(rules).first(own_count); }
  /// Key by key, the first rule that matches wins. The keys for gauges apply to nothing else. `written` is a gauge's
  /// mode in its leading shard.
  Policy For(const std::string& exposed_name, Type type, Mode written) const;
  /// Whether the merge of some other gauge may depend on this one.
  bool IsInputToOthers(const std::string& gauge, const Policy& policy) const;
  /// `names`, with all that the merges of those families may read.
  std::set<std::string> WithInputs(std::set<std::string> names) const;
};

/// With no rule: sum, min and max combine likewise, and the other modes have no natural total.
Across DefaultAcross(Mode mode);
/// For a gauge whose name ends in `_i`, the gauges `_0` to `_i-1`.
std::vector<std::string> ChainBefore(const std::string& gauge);

std::string ToString(const Within& within);
std::string ToString(const Across& across);

}  // namespace multiproc::merge
