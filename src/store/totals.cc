// How an index adds up its shards.

#include "multiproc/store/index.h"

namespace multiproc::store {
namespace {

void AddValues(const snapshot::Shard& shard, std::size_t first, std::vector<ExactSum>& totals) {
  if (shard.is_gauge()) return;
  const std::span slots = shard.entries.slots;
  const std::span values = shard.entries.values;
  for (std::size_t i = first; i < slots.size(); ++i) totals[slots[i]].Add(values[i]);
}

}  // namespace

/// Where liveness is unknown most shards are dead, so those that have never changed go in the cached sum too.
void Index::ChooseSum(TrackedShard& shard) {
  const bool cached = IsFixed(shard.state) || (shard.liveness == Liveness::kUnknown && !shard.seen_to_change);
  if (shard.in_cached_sum == cached) return;
  InvalidateCachedSum(shard);
  shard.in_cached_sum = cached;
  if (cached) AddToCachedSum(shard, 0);
}

void Index::AddToCachedSum(const TrackedShard& shard, std::size_t first) {
  if (!cached_sum_valid_) return;
  cached_sum_.resize(catalog_.slot_count());
  AddValues(shard, first, cached_sum_);
}

/// For a shard whose values are to leave it. Subtracting cannot undo an infinity or a NaN, so it is added up anew.
void Index::InvalidateCachedSum(const TrackedShard& shard) {
  if (shard.in_cached_sum && !shard.is_gauge() && shard.entries.size() > 0) cached_sum_valid_ = false;
}

void Index::MendCachedSum() {
  if (std::exchange(cached_sum_valid_, true)) return;
  cached_sum_.assign(catalog_.slot_count(), {});
  for (const auto& [id, shard] : owned_) {
    if (shard->in_cached_sum) AddValues(*shard, 0, cached_sum_);
  }
}

void Index::Locate(RankId rank, MetricPlaces& places) const {
  const ShardGroup& group = GroupOf(rank);
  if (places.serial == group.serial) return;
  places = {places.only, group.serial};
  const snapshot::Metrics& all = catalog_.MetricsOf(rank);
  std::vector<const Metric*> metrics;
  if (places.only != nullptr) {
    metrics = FindNamed(all, *places.only);
  } else {
    for (const auto& [id, metric] : all) metrics.push_back(&metric);
  }
  for (const snapshot::Shard* shard : group.unfixed) {
    std::vector<std::uint32_t>& entries = places.entries.emplace_back(Find(shard->file.id), 0).second;
    for (const Metric* metric : metrics) {
      if (const auto holder = metric->holders.find(shard); holder != metric->holders.end())
        entries.insert(entries.end(), holder->second.entries.begin(), holder->second.entries.end());
    }
  }
  for (const Metric* metric : metrics) {
    if (metric->type == Type::kGauge) continue;
    for (const auto& [labels, cells] : metric->label_sets) {
      for (const snapshot::Cell& cell : cells) places.slots.push_back(cell.slot);
    }
  }
}

std::span<const ExactSum> Index::Totals(RankId rank, MetricPlaces& places) {
  const std::uint64_t writes = GroupOf(rank).writes;
  if (totals_valid_ || places.summed_at == writes) return totals_;
  places.summed_at = writes;
  MendCachedSum();
  totals_.resize(catalog_.slot_count());
  for (const std::uint32_t slot : places.slots)
    totals_[slot] = slot < cached_sum_.size() ? cached_sum_[slot] : ExactSum();
  for (const auto& [shard, entries] : places.entries) {
    if (shard->in_cached_sum || shard->is_gauge()) continue;
    for (const std::uint32_t entry : entries) totals_[shard->entries.slots[entry]].Add(shard->entries.values[entry]);
  }
  return totals_;
}

std::span<const ExactSum> Index::Totals() {
  if (totals_valid_) return totals_;
  MendCachedSum();
  totals_ = cached_sum_;
  totals_.resize(catalog_.slot_count());
  for (const snapshot::Shard* shard : all_.unfixed) {
    if (!static_cast<const TrackedShard*>(shard)->in_cached_sum) AddValues(*shard, 0, totals_);
  }
  totals_valid_ = true;
  return totals_;
}

}  // namespace multiproc::store
