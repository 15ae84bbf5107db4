#pragma once

#include "multiproc/snapshot/metric.h"

/// What things are reckoned to cost in memory: in the store, and in the merge, a view and its text, which all grow with
/// them. They are fitted to the peak of one view with a rank label, for counters, gauges and histograms with short and
/// long labels. They only have to be near, since `heap::Ceiling` stops the work if they prove too low.
namespace multiproc::store::cost {

/// For a shard that has a metric.
inline constexpr std::size_t kHolding = 112;

constexpr std::size_t OfEntry(Type type) { return type == Type::kGauge ? 112 : 48; }

constexpr std::size_t OfStub(Type type) { return kHolding + OfEntry(type); }

inline std::size_t OfMetric(const std::string& name) { return 4'000 + (8 * name.size()); }

/// The help is in every key, but only once in the text.
inline std::size_t OfKey(std::size_t raw_bytes, std::size_t help_bytes) {
  return 70 + raw_bytes + (raw_bytes - std::min(raw_bytes, help_bytes));
}

inline std::size_t OfLabelSet(const Labels& labels, Type type) {
  return (type == Type::kGauge ? 400 : 210) + (3 * labels.text().size());
}

}  // namespace multiproc::store::cost
