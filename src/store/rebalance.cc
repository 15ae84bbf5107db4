#include <algorithm>
#include <cmath>

#include "multiproc/store/index.h"
#include "multiproc/store/indexing.h"

namespace multiproc::store {
namespace {

/// The room that a metric needs, as shares of what there is.
struct Claim {
  Metric* metric;
  double cells;
  double bytes;

  /// An estimate may be a little low, so a metric takes the place of one that is held only if it is clearly smaller.
  double size() const { return std::max(cells, bytes) * (metric->admitted ? 1 : 1.25); }
};

/// An estimate, for a metric of which some entries are not held. It grows with each retry, so those come to an end.
std::pair<double, double> CellsAndBytes(Metric& metric, const LeftOut& left_out) {
  std::size_t entries = 0;
  std::size_t most_in_a_shard = 0;
  for (const auto& [shard, holding] : metric.holders) {
    const auto count = shard->entries.left_out.find(&metric);
    if (count == shard->entries.left_out.end()) continue;
    entries += count->second;
    most_in_a_shard = std::max(most_in_a_shard, count->second);
  }
  const bool is_reduced = metric.reduction.any();
  const std::size_t missing = std::max({left_out.cells.Estimate(), is_reduced ? 0 : most_in_a_shard,
                                        left_out.cells_once_held - std::min(left_out.cells_once_held, metric.cells)});
  if (metric.overflow) metric.overflow->series = metric.cells + missing;
  const std::size_t bytes = (missing * (left_out.bytes_seen / std::max<std::size_t>(left_out.keys_seen, 1))) +
                            (entries * cost::OfEntry(metric.type));
  const double doubt = std::pow(1.5, left_out.retries);
  return {doubt * static_cast<double>(metric.cells + missing), doubt * static_cast<double>(metric.bytes + bytes)};
}

/// The smallest first. Those that are over a limit of their own are refused, and have none.
std::vector<Claim> Claims(Catalog& catalog) {
  const Limits& limits = catalog.limits();
  std::vector<Claim> claims;
  for (Metric& metric : catalog.metrics()) {
    if (metric.admitted && metric.cells > limits.series_per_family && !metric.reduction.may_end)
      catalog.Refuse(metric, Limit::kSeriesPerFamily);
    std::pair size(static_cast<double>(metric.cells), static_cast<double>(metric.bytes));
    if (metric.overflow) {
      const LeftOut& left_out = catalog.left_out().at(&metric);
      size = CellsAndBytes(metric, left_out);
      if (left_out.over_own_limit) continue;
    }
    claims.push_back({&metric, size.first / static_cast<double>(limits.series_held()),
                      size.second / static_cast<double>(catalog.allowance())});
  }
  std::ranges::stable_sort(claims, {}, &Claim::size);
  return claims;
}

void CutDownToStubs(Index& index) {
  TrackedShards to_cut;
  for (const auto& [metric, left_out] : index.catalog().left_out()) {
    if (metric->admitted || metric->cells == 0) continue;
    for (const auto& [shard, holding] : metric->holders) to_cut.insert(index.Find(shard->file.id));
  }
  for (TrackedShard* shard : to_cut) {
    EntryCollector collector(index.catalog(), *shard, EntryCollector::Purpose::kReplace);
    std::size_t readable = 0;
    for (std::size_t entry = 0; entry < shard->entries.size(); ++entry) {
      collector.Keep(entry);
      if (entry < shard->readable) readable = collector.entries().size();
    }
    index.Replace(*shard, collector.Take(), readable);
  }
}

/// Far enough below the limits that a shard which is read again either gets in or fills the room.
bool HasRoomForStubs(Catalog& catalog) {
  return catalog.stub_share() < kMostStubShare - 0.2 &&
         catalog.most_metrics_in_a_rank() < catalog.limits().families * 4 / 5;
}

/// For when the allowance has fallen below what the stubs alone take. The shards with the most metrics give way.
void CrowdOut(Index& index) {
  if (index.catalog().stub_share() <= kMostStubShare + 0.02) return;
  std::vector<TrackedShard*> shards;
  for (const auto& [id, shard] : index.shards()) shards.push_back(shard.get());
  std::ranges::sort(shards, std::greater(), &TrackedShard::metric_count);
  for (TrackedShard* shard : shards) {
    if (HasRoomForStubs(index.catalog()) || shard->metric_count == 0) return;
    snapshot::Troubles troubles = shard->troubles;
    troubles.crowded_out = true;
    index.Replace(*shard, {}, 0);
    index.SetTroubles(*shard, std::move(troubles));
  }
}

}  // namespace

bool NeedsRebalancing(Index& index) {
  Catalog& catalog = index.catalog();
  return !catalog.left_out().empty() || catalog.bytes() > catalog.allowance() ||
         catalog.cells() > catalog.limits().series_held() ||
         std::ranges::any_of(index.troubled(),
                             [](const snapshot::Shard* shard) { return shard->troubles.crowded_out; });
}

std::vector<TrackedShard*> Rebalance(Index& index) {
  // A metric comes back only with room to spare, or it would come and go with every new series.
  constexpr double kRoomToReturn = 0.9;
  Catalog& catalog = index.catalog();
  CrowdOut(index);
  TrackedShards to_read;
  for (const snapshot::Shard* shard : index.troubled()) {
    if (shard->troubles.crowded_out && shard->state != snapshot::ShardState::kSuperseded && HasRoomForStubs(catalog))
      to_read.insert(index.Find(shard->file.id));
  }

  // A metric that is left out still costs its stubs, so those are set aside for every metric.
  const auto stubs_of = [&](const Metric& metric) {
    const std::size_t bytes = cost::OfMetric(metric.name) + (metric.holders.size() * cost::OfStub(metric.type));
    return static_cast<double>(bytes) / static_cast<double>(catalog.allowance());
  };
  const std::vector<Claim> claims = Claims(catalog);
  double cells = 0;
  double bytes = catalog.stub_share();
  for (const Claim& claim : claims) {
    Metric& metric = *claim.metric;
    const double room = metric.admitted ? 1 : kRoomToReturn;
    const double more_bytes = claim.bytes - stubs_of(metric);
    if (cells + claim.cells > room || bytes + more_bytes > room) {
      const Limit limit = cells + claim.cells > bytes + more_bytes ? Limit::kSeries : Limit::kMemory;
      if (metric.admitted) catalog.Refuse(metric, limit);
      if (metric.overflow) metric.overflow->limit = limit;
      continue;
    }
    cells += claim.cells;
    bytes += more_bytes;
    if (std::exchange(metric.admitted, true)) continue;
    ++catalog.left_out().at(&metric).retries;
    for (const auto& [shard, holding] : metric.holders) {
      if (shard->entries.left_out.contains(&metric)) to_read.insert(index.Find(shard->file.id));
    }
  }
  CutDownToStubs(index);
  return {to_read.begin(), to_read.end()};
}

}  // namespace multiproc::store
