#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/limits.h"
#include "multiproc/shard/reader.h"
#include "multiproc/store/catalog.h"
#include "multiproc/store/index.h"
#include "multiproc/store/tracked_shard.h"

namespace multiproc::store {

/// Past this `Catalog::stub_share`, no shard gains a metric.
inline constexpr double kMostStubShare = 0.85;

/// Gathers entries for one shard, as far as the limits allow. It holds their keys until they are taken.
class EntryCollector {
 public:
  enum class Purpose {
    kAppend,
    kReplace,
    kImport,  ///< From another catalog.
  };

  EntryCollector(Catalog& catalog, const TrackedShard& shard, Purpose purpose);
  ~EntryCollector();
  EntryCollector(const EntryCollector&) = delete;
  EntryCollector& operator=(const EntryCollector&) = delete;

  /// Returns why the key does not parse, if it does not. `origin` is for a key that is reduced already.
  std::string Add(const shard::Entry& entry, const Key* likely = nullptr, std::uint64_t origin = 0);
  /// Adds one of the entries that the shard has now.
  void Keep(std::size_t entry);
  void Reserve(std::size_t count) { entries_.Reserve(count); }

  const snapshot::Entries& entries() const { return entries_; }
  snapshot::Entries Take() { return std::exchange(entries_, {}); }
  bool has_too_many_families() const { return has_too_many_families_; }
  /// As in `Troubles`.
  bool crowded_out() const { return crowded_out_; }

 private:
  bool HasRoomFor(const Metric& metric);
  void Put(const Key* key, const shard::Entry& entry, std::uint64_t origin, std::size_t stands_for);

  Catalog& catalog_;
  const TrackedShard& shard_;
  bool appends_;
  std::size_t credit_;
  snapshot::Entries entries_;
  boost::unordered_flat_set<const Metric*> new_metrics_;
  boost::unordered_flat_set<int> new_ranks_;
  std::size_t new_holdings_ = 0;
  const Metric* last_metric_ = nullptr;
  bool has_too_many_families_ = false;
  bool crowded_out_ = false;
};

/// The shard's entries, in terms of another catalog or of new rules.
snapshot::Entries Translate(const TrackedShard& shard, Catalog& catalog);

/// What one pass over a shard's bytes found. It holds references to keys until committed or destroyed.
class Indexing {
 public:
  enum class From {
    kLastUsed,
    kStart,   ///< What a damaged shard has lost keeps its last good value.
    kAfresh,  ///< From the start, and keeping nothing.
  };

  /// `used` is the header's claim and `size` the file's, taken in that order.
  Indexing(Index& index, TrackedShard& shard, shard::Bytes& bytes, std::uint32_t used, std::uint64_t size, From from,
           const Limits& limits);

  bool damaged() const { return !troubles_.damage.empty(); }
  /// Whether an entry that the shard has now was found with another value.
  bool FindsChangedValue() const;
  /// Makes the result the shard's.
  void Commit();

 private:
  void Add(const shard::Entry& entry);
  std::optional<std::size_t> FindAgain(std::size_t old, std::size_t found) const;
  bool IsShrunk() const;
  void KeepLostEntries();

  Index& index_;
  TrackedShard& shard_;
  From from_;
  std::uint32_t used_;
  shard::Width width_;
  std::span<const Key* const> likely_;
  EntryCollector collector_;
  snapshot::Troubles troubles_;
};

}  // namespace multiproc::store
