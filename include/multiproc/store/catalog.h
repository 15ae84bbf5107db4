#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/shard/format.h"
#include "multiproc/snapshot/metric.h"
#include "multiproc/store/cost.h"
#include "multiproc/store/key_table.h"

namespace multiproc::store {

using snapshot::Key;
using snapshot::Metric;
using snapshot::MetricId;

/// Which labels the rules take off a family.
using Reducer = std::function<snapshot::Reduction(const std::string& exposed_name, Type type)>;

/// The keys, label sets and metrics of one directory, by rank. Each lives for as long as an entry refers to it.
///
/// A metric that would pass a limit stops being admitted, and its keys then resolve to its stub. `Rebalance` decides
/// which metrics are admitted in the end.
class Catalog {
 public:
  Catalog() { metrics_[std::nullopt]; }

  struct Acquired {
    const Key* key = nullptr;
    std::uint64_t origin = 0;  ///< As in `Entries`.
    std::string problem;       ///< Without a key: why it does not parse.
  };

  /// Without this call there are no limits. Returns whether any metric's reduction has changed.
  bool Configure(const Limits& limits, Reducer reducer);
  /// Only while it has no key that this would give to another rank.
  void SetRankLabel(const RankLabel& label) { rank_label_ = label; }
  const RankLabel& rank_label() const { return rank_label_; }
  void SetAllowance(std::size_t bytes) { allowance_ = std::max<std::size_t>(bytes, 1); }

  /// Every key returned must be released once. `likely` is a guess at it. `credit` is what the caller is about to free.
  Acquired Acquire(Type type, std::string_view raw, const Labels& writer_labels = {}, const Key* likely = nullptr,
                   std::size_t credit = 0);
  /// Another reference to a key that the caller has one to, or to the stub if its metric is not admitted.
  const Key* Retain(const Key* key);
  void Release(const Key* key);

  /// Stops admitting the metric.
  void Refuse(Metric& metric, Limit limit);
  /// The metric has gained or lost a holder.
  void CountHolder(Metric& metric, bool added);
  /// Frees the room of keys that have gone. Returns whether the slots have new numbers.
  bool Shrink();

  /// For the index to keep a metric's holders.
  static Metric& MetricOf(const Key& key) { return *Owned(key.metric()); }
  /// Those of a rank that has any, or of no rank.
  const snapshot::Metrics& MetricsOf(RankId rank) const { return metrics_.at(rank); }
  auto metrics() { return metrics_ | std::views::values | std::views::join | std::views::values; }
  std::size_t most_metrics_in_a_rank() const;
  /// One for each metric that has an `overflow`.
  std::map<const Metric*, LeftOut>& left_out() { return left_out_; }
  const Limits& limits() const { return limits_; }
  /// One more than the highest slot in use.
  std::size_t slot_count() const { return slot_count_; }
  std::size_t cells() const { return slot_count_ - free_slots_.size(); }
  std::size_t bytes() const { return bytes_; }
  std::size_t allowance() const { return allowance_; }
  /// The part of the allowance that would be taken even if every metric were left out, with `more` bytes of that kind.
  double stub_share(std::size_t more = 0) const {
    return static_cast<double>(stub_bytes_ + more) / static_cast<double>(allowance_);
  }

 private:
  using Hashed = KeyTable::Text;

  /// Keys and metrics are const to all who read a snapshot, and belong to the catalog.
  template <typename T>
  static T* Owned(const T* lent) {
    return const_cast<T*>(lent);
  }

  KeyTable& KeysOf(Type type) { return keys_[static_cast<std::size_t>(type)]; }
  Acquired Parse(Type type, Hashed hashed, const Labels& writer_labels, std::size_t credit);
  Metric& MetricNamed(RankId rank, const std::string& name, Type type);
  snapshot::Reduction ReductionOf(const std::string& name, Type type) const;
  /// `is_known`: the catalog has the key already.
  std::optional<Limit> LimitPassedBy(Metric& metric, const shard::ParsedKey& key, bool is_known,
                                     std::size_t credit) const;
  const Key* Insert(Metric& metric, shard::ParsedKey key, const Hashed& hashed);
  void Erase(const Key& key);
  void Charge(Metric& metric, std::ptrdiff_t bytes);
  const Key* Refer(const Key* key);
  Metric::LabelSets::iterator LabelSetOf(Metric& metric, Labels labels) const;
  std::uint32_t TakeSlot();

  std::array<KeyTable, 4> keys_;  ///< By type, which decides how a key reads.
  std::map<RankId, snapshot::Metrics> metrics_;
  RankLabel rank_label_;
  const Key* newest_ = nullptr;
  std::vector<std::uint32_t> free_slots_;
  std::uint32_t slot_count_ = 0;
  std::map<const Metric*, LeftOut> left_out_;
  Limits limits_{.buckets = SIZE_MAX / 4, .series_per_family = SIZE_MAX / 4, .series = SIZE_MAX / 4};
  Reducer reducer_;
  std::size_t bytes_ = 0;
  std::size_t stub_bytes_ = 0;
  std::size_t allowance_ = SIZE_MAX / 4;
};

}  // namespace multiproc::store
