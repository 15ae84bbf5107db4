#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/exact_sum.h"
#include "multiproc/store/shard.h"
#include "multiproc/watch/folder.h"

namespace multiproc::store {

/// A count for each `liveness::State`.
struct Tally {
  std::array<std::size_t, 3> counts{};

  std::size_t& operator[](liveness::State state) { return counts[static_cast<std::size_t>(state)]; }
  std::size_t operator[](liveness::State state) const { return counts[static_cast<std::size_t>(state)]; }
  void operator+=(const Tally& other) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
  }
  std::size_t total() const { return counts[0] + counts[1] + counts[2]; }
};

/// The shards of one rank, their catalog and their totals. It does no I/O, and each change costs time in
/// proportion to the shard concerned.
class Directory {
 public:
  using Shards = boost::unordered_flat_set<Shard*>;

  explicit Directory(const watch::Folder& folder) : folder_(folder) {}
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;

  /// The shard comes without entries.
  void Add(Shard& shard);
  /// The shard leaves without entries.
  void Remove(Shard& shard);
  /// These two take over the references in `entries`, which must be from this directory's catalog.
  void Append(Shard& shard, const Entries& entries);
  void Replace(Shard& shard, Entries entries, std::size_t readable);
  void SetState(Shard& shard, liveness::State state, bool frozen);
  void SetTroubles(Shard& shard, Troubles troubles);
  void SetFile(Shard& shard, const FileStatus& file);
  void SetCapacity(Capacity capacity);
  /// The values of a shard that is not frozen have changed.
  void NoteWrites(Shard& shard);

  /// The keys of the shard of this type that was last indexed whole. Writers mostly add keys in one order.
  std::span<Key* const> LikelyKeys(shard::Type type) const;

  /// By slot: the sum over all shards, gauges aside.
  std::span<const ExactSum> Totals();

  /// Whether every shard was read in full, and has no value but 0.
  bool HoldsOnlyZeros() const;

  const watch::Folder& folder() const { return folder_; }
  watch::Rank rank() const { return folder_.rank; }
  Catalog& catalog() { return catalog_; }
  const Catalog& catalog() const { return catalog_; }
  const Shards& shards() const { return shards_; }
  const Shards& unfrozen() const { return unfrozen_; }
  const Shards& troubled() const { return troubled_; }
  const Tally& shard_tally() const { return shard_tally_; }
  /// A writer is an id, and is as alive as the most alive of its shards. Archives have none.
  const Tally& writer_tally() const { return writer_tally_; }
  std::uint64_t used_bytes() const { return used_bytes_; }
  void SetUsed(Shard& shard, std::uint32_t used);
  /// Changes with everything but the values of shards that are not frozen.
  std::uint64_t version() const { return version_; }
  /// Changes with those values.
  std::uint64_t writes() const { return writes_; }
  /// Tells this directory from any other, even one that later has its address.
  std::uint64_t serial() const { return serial_; }

 private:
  void Index(Shard& shard, std::size_t first);
  void Unindex(Shard& shard);
  void Count(const Shard& shard, bool add);
  void Classify(Shard& shard);
  void AddToStill(const Shard& shard, std::size_t first);
  void Changed();

  const watch::Folder& folder_;
  Catalog catalog_;
  Shards shards_;
  Shards unfrozen_;
  Shards moving_;  ///< Those that are not still.
  Shards troubled_;
  std::array<const Shard*, 4> last_indexed_{};  ///< By type.
  boost::unordered_flat_map<std::string, Tally> writers_;
  Tally shard_tally_;
  Tally writer_tally_;
  std::uint64_t used_bytes_ = 0;
  std::uint64_t serial_ = NextVersion();
  std::uint64_t version_ = serial_;
  std::uint64_t writes_ = 0;

  std::vector<ExactSum> still_totals_;
  std::vector<ExactSum> totals_;
  bool still_current_ = true;
  bool totals_current_ = false;

  mutable std::pair<std::uint64_t, std::uint64_t> zeros_checked_at_;  ///< Which `version_`, and which `writes_`.
  mutable bool only_zeros_ = false;
};

}  // namespace multiproc::store
