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

#include "multiproc/shard/key.h"

namespace multiproc::store {

struct Shard;

/// A number that no earlier call gave, for marking that something has changed.
std::uint64_t NextVersion();

/// One sample of a label set. Its slot is its place in the directory's totals.
struct Cell {
  shard::Part part = shard::Part::kValue;
  double bound = 0;
  std::uint32_t slot = 0;
  std::uint32_t keys = 0;
};

/// What one shard has of a metric.
struct Holding {
  std::vector<std::uint32_t> entries;
  std::uint64_t bucket_hash = 0;  ///< Over the bounds of its first label set.
  bool buckets_complete = false;
};

/// A metric as one directory has it. The same name with another type is another metric.
struct Metric {
  using LabelSets = std::map<Labels, std::vector<Cell>>;

  std::string name;
  shard::Type type = shard::Type::kCounter;
  LabelSets label_sets;
  std::map<std::string, std::uint32_t> helps;  ///< Each help text, with the number of keys that have it.
  boost::unordered_flat_map<const Shard*, Holding> holders;
  std::map<std::uint64_t, std::uint32_t> bucket_layouts;  ///< Each `bucket_hash`, with its number of holders.
  std::size_t cells = 0;
  std::size_t capacity = 0;
  std::uint64_t version = 0;  ///< Changes with the set of cells.
};

/// A key as it stands on disk, parsed once for all the shards that have it.
struct Key {
  std::string raw;
  Metric* metric = nullptr;
  Metric::LabelSets::iterator label_set;
  const std::string* help = nullptr;
  double bound = 0;
  std::uint32_t slot = 0;
  std::uint32_t references = 0;
  shard::Part part = shard::Part::kValue;
};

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
  using MetricId = std::pair<std::string, shard::Type>;

  struct Acquired {
    Key* key = nullptr;
    std::string problem;     ///< Without a key: why it does not parse.
    MetricId over_capacity;  ///< Or the metric that has no room for it. No name if the catalog has none.
  };

  /// Every key returned must be released once.
  Acquired Acquire(shard::Type type, std::string_view raw);
  void Release(Key* key);

  void SetCapacity(Capacity capacity);
  bool HasRoom(const MetricId& id) const;

  const std::map<MetricId, Metric>& metrics() const { return metrics_; }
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

  Acquired Insert(shard::Type type, const Hashed& hashed);
  Metric::LabelSets::iterator LabelSetOf(Metric& metric, Labels labels) const;
  std::uint32_t TakeSlot();
  bool full() const { return slot_count_ - free_slots_.size() >= capacity_.cells; }

  std::array<Keys, 4> keys_;  ///< By type, which decides how a key reads.
  std::map<MetricId, Metric> metrics_;
  const Key* newest_ = nullptr;
  std::vector<std::uint32_t> free_slots_;
  std::uint32_t slot_count_ = 0;
  Capacity capacity_;
};

}  // namespace multiproc::store
