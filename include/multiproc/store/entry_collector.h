#pragma once

#include <string>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/shard/reader.h"
#include "multiproc/store/catalog.h"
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

}  // namespace multiproc::store
