#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "multiproc/snapshot/metric.h"

namespace multiproc::store {

using snapshot::Key;
using snapshot::Metric;
using snapshot::MetricId;

/// How much a catalog may hold, so that an exploding label cannot take all memory.
struct Capacity {
  std::function<std::size_t(const std::string& exposed_name)> cells_of_metric = [](const std::string&) {
    return SIZE_MAX;
  };
  std::size_t cells = SIZE_MAX;
};

/// The keys, label sets and metrics of one directory. Each lives for as long as an entry refers to it.
class Catalog {
 public:
  struct Acquired {
    const Key* key = nullptr;
    std::string problem;     ///< Without a key: why it does not parse.
    MetricId over_capacity;  ///< Or the metric that has no room for it. No name if the catalog has none.
  };

  /// Every key returned must be released once.
  Acquired Acquire(Type type, std::string_view raw);
  /// Another reference to a key that the caller has one to.
  static void Retain(const Key* key) { ++Owned(key)->references; }
  void Release(const Key* key);
  /// For the index to keep a metric's holders.
  static Metric& MetricOf(const Key& key) { return *Owned(key.metric); }

  void SetCapacity(Capacity capacity);
  bool HasRoom(const MetricId& id) const;

  snapshot::Metrics& metrics() { return metrics_; }
  /// One more than the highest slot in use.
  std::size_t slot_count() const { return slot_count_; }

 private:
  /// With the hash at hand, a table grows without reading every key again.
  struct Hashed {
    std::string_view raw;
    std::size_t hash = std::hash<std::string_view>()(raw);

    bool operator==(const Hashed& other) const { return raw == other.raw; }
    friend std::size_t hash_value(const Hashed& key) { return key.hash; }
  };
  using Keys = boost::unordered_flat_map<Hashed, std::unique_ptr<Key>>;

  /// Keys and metrics are const to all who read a snapshot, and belong to the catalog.
  template <typename T>
  static T* Owned(const T* lent) {
    return const_cast<T*>(lent);
  }

  Acquired Insert(Type type, const Hashed& hashed);
  Metric::LabelSets::iterator LabelSetOf(Metric& metric, Labels labels) const;
  std::uint32_t TakeSlot();
  bool full() const { return slot_count_ - free_slots_.size() >= capacity_.cells; }

  std::array<Keys, 4> keys_;  ///< By type, which decides how a key reads.
  snapshot::Metrics metrics_;
  const Key* newest_ = nullptr;
  std::vector<std::uint32_t> free_slots_;
  std::uint32_t slot_count_ = 0;
  Capacity capacity_;
};

}  // namespace multiproc::store
