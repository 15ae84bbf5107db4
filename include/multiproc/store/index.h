#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "multiproc/base/serial.h"
#include "multiproc/snapshot/snapshot.h"
#include "multiproc/store/catalog.h"
#include "multiproc/store/tracked_shard.h"

namespace multiproc::store {

/// The shards of one directory, their catalog and their totals. It does no I/O, and each change costs time in
/// proportion to the shard concerned.
class Index {
 public:
  using OwnedShards = boost::unordered_flat_map<FileId, std::unique_ptr<TrackedShard>, FileIdHash>;

  Index() = default;
  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;

  /// A shard comes and leaves without entries.
  TrackedShard& Add(std::unique_ptr<TrackedShard> added);
  std::unique_ptr<TrackedShard> Remove(TrackedShard& shard);
  /// Null if it is not here.
  TrackedShard* Find(const FileId& file) const;

  /// These two take over the references in `entries`, which must be from this index's catalog.
  void Append(TrackedShard& shard, const snapshot::Entries& entries);
  void Replace(TrackedShard& shard, snapshot::Entries entries, std::size_t readable);
  void SetState(TrackedShard& shard, snapshot::ShardState state, const roster::WriterState& writer);
  void SetTroubles(TrackedShard& shard, snapshot::Troubles troubles);
  void SetFile(TrackedShard& shard, FileStatus file);
  void SetUsed(TrackedShard& shard, std::uint32_t used);
  /// As `Catalog::Configure`.
  bool Configure(const Limits& limits, Reducer reducer);
  void SetRankLabel(const RankLabel& label);
  /// Frees the room of what has gone, if that is much.
  void Shrink();
  /// Some of the shard's values have been changed in place.
  void NoteWrites(TrackedShard& shard);

  /// It lasts until the next change.
  snapshot::Snapshot TakeSnapshot(bool with_totals);
  /// Sums these metrics alone, for a snapshot that has no totals.
  std::span<const ExactSum> TotalsOf(std::span<const Metric* const> metrics);

  /// The keys of the shard of this type that was last indexed whole. Writers mostly add keys in one order.
  std::span<const Key* const> LikelyKeys(Type type) const;
  Catalog& catalog() { return catalog_; }
  const OwnedShards& shards() const { return owned_; }
  const snapshot::Shards& unfixed() const { return unfixed_; }
  const Tally& shard_tally() const { return shard_tally_; }
  const snapshot::Shards& troubled() const { return troubled_; }
  /// As the snapshot's.
  std::uint64_t serial() const { return serial_; }

 private:
  void AddHoldings(TrackedShard& shard, std::size_t first);
  void RemoveHoldings(TrackedShard& shard);
  void AddToRanks(TrackedShard& shard, std::size_t first);
  void RemoveFromRanks(TrackedShard& shard);
  void ForgetNewestHolder(Metric& metric);
  void FindNewestHolders();
  void Count(const TrackedShard& shard, bool add);
  void ChooseSum(TrackedShard& shard);
  void AddToCachedSum(const TrackedShard& shard, std::size_t first);
  void InvalidateCachedSum(const TrackedShard& shard);
  void MendCachedSum();
  std::span<const ExactSum> Totals();
  void Changed();

  Catalog catalog_;
  OwnedShards owned_;
  snapshot::Shards shards_;
  snapshot::Shards unfixed_;
  snapshot::Shards troubled_;
  RankLabel rank_label_;
  snapshot::LabelledRanks ranks_;
  std::array<const TrackedShard*, 4> last_indexed_{};  ///< By type.
  boost::unordered_flat_map<std::string, Tally> writers_;
  Tally shard_tally_;
  Tally writer_tally_;
  std::uint64_t used_bytes_ = 0;
  std::uint64_t serial_ = NextSerial();
  std::uint64_t writes_ = 0;
  bool newest_holders_known_ = true;

  // The totals are a cached sum of the shards that do not change, plus the others, which each scrape adds anew.
  snapshot::Shards outside_cached_sum_;
  std::vector<ExactSum> cached_sum_;
  std::vector<ExactSum> totals_;
  bool cached_sum_valid_ = true;
  bool totals_valid_ = false;
};

}  // namespace multiproc::store
