#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "multiproc/roster/marker.h"
#include "multiproc/snapshot/snapshot.h"
#include "multiproc/store/catalog.h"
#include "multiproc/store/tracked_shard.h"

namespace multiproc::store {

/// Where some of a rank's metrics are in the shards that may change. It holds for as long as the rank keeps its serial.
struct MetricPlaces {
  const snapshot::Names* only = nullptr;  ///< Null for all the rank's metrics.
  std::uint64_t serial = 0;
  std::vector<std::pair<TrackedShard*, std::vector<std::uint32_t>>> entries;  ///< For each unfixed shard of the rank.
  std::vector<std::uint32_t> slots;                                           ///< Gauges aside.
  std::optional<std::uint64_t> summed_at;                                     ///< The rank's `writes`.
};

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
  /// These two give entries to other ranks. They return the shards that have to be read again for that.
  std::vector<TrackedShard*> SetRankLabel(const RankLabel& label);
  std::vector<TrackedShard*> SetWriterLabels(const roster::Marker::WriterLabels& writers);
  /// Frees the room of what has gone, if that is much.
  void Shrink();
  /// Some of the shard's values have been changed in place.
  void NoteWrites(TrackedShard& shard);

  /// Of a label rank, or of what is in none. It has no totals, and lasts until the next change.
  snapshot::Snapshot SnapshotOf(RankId rank);
  /// Brings `places` up to date, for the `only` that it has.
  void Locate(RankId rank, MetricPlaces& places) const;
  /// By slot. The second sums only those of `places`, which must be current.
  std::span<const ExactSum> Totals();
  std::span<const ExactSum> Totals(RankId rank, MetricPlaces& places);

  /// The keys of the shard of this type that was last indexed whole. Writers mostly add keys in one order.
  std::span<const Key* const> LikelyKeys(Type type) const;
  Catalog& catalog() { return catalog_; }
  const OwnedShards& shards() const { return owned_; }
  const snapshot::Shards& unfixed() const { return all_.unfixed; }
  const Tally& shard_tally() const { return all_.shard_tally; }
  const snapshot::Shards& troubled() const { return troubled_; }
  /// As the snapshot's.
  std::uint64_t serial() const { return all_.serial; }
  const std::map<int, ShardGroup>& label_ranks() const { return label_ranks_; }

 private:
  void AddHoldings(TrackedShard& shard, std::size_t first);
  void RemoveHoldings(TrackedShard& shard);
  const ShardGroup& GroupOf(RankId rank) const { return rank ? label_ranks_.at(*rank) : all_; }
  std::vector<TrackedShard*> Rekey(const std::vector<TrackedShard*>& shards, const std::function<void()>& change);
  void ForgetNewestHolder(Metric& metric);
  void FindNewestHolders();

  void ChooseSum(TrackedShard& shard);
  void AddToCachedSum(const TrackedShard& shard, std::size_t first);
  void InvalidateCachedSum(const TrackedShard& shard);
  void MendCachedSum();
  /// Without a shard, for every rank.
  void Changed(const TrackedShard* shard = nullptr);

  Catalog catalog_;
  OwnedShards owned_;
  ShardGroup all_;
  std::map<int, ShardGroup> label_ranks_;
  snapshot::Shards troubled_;

  std::array<const TrackedShard*, 4> last_indexed_{};  ///< By type.
  std::uint64_t used_bytes_ = 0;
  bool newest_holders_known_ = true;

  // The totals are a cached sum of the shards that do not change, plus the others, which each scrape adds anew.

  std::vector<ExactSum> cached_sum_;
  std::vector<ExactSum> totals_;
  bool cached_sum_valid_ = true;
  bool totals_valid_ = false;
};

/// Whether something is left out, or over a limit.
bool NeedsRebalancing(Index& index);

/// Admits the smallest metrics that fit within the limits, and cuts the others down to their stubs. So the order in
/// which shards were read does not decide which are served. Returns the shards to read again, for what there is
/// room for now.
std::vector<TrackedShard*> Rebalance(Index& index);

}  // namespace multiproc::store
