#include "multiproc/store/index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include <boost/container_hash/hash.hpp>

#include "multiproc/base/containers.h"
#include "multiproc/base/result.h"
#include "multiproc/shard/archive.h"
#include "multiproc/snapshot/shard.h"

namespace multiproc::store {
namespace {

/// Tells the gauges of the shard's entries, from `first` on, that those or the shard have changed.
void RestampGauges(const snapshot::Shard& shard, std::size_t first) {
  if (!shard.is_gauge()) return;
  const std::uint64_t serial = NextSerial();
  for (const Key* key : std::span(shard.entries.keys).subspan(first)) {
    Metric& metric = Catalog::MetricOf(*key);
    if (std::exchange(metric.holders_serial, serial) == serial) continue;
    const std::uint64_t since = IsFixed(shard.state) ? serial : 0;
    if (std::exchange(metric.holders.at(&shard).fixed_since, since) != since) metric.fixed_serial = serial;
  }
}

/// A metric that is left out may fit again once a shard has less of it.
void ForgetShrunkSizes(const snapshot::Entries& before, const snapshot::Entries& now, Catalog& catalog) {
  if (before.left_out.empty()) return;
  std::map<const Metric*, std::size_t> counts = now.left_out;
  for (const Key* key : now.keys) {
    if (key->metric()->overflow && !key->is_stub()) ++counts[key->metric()];
  }
  for (const auto& [metric, count] : before.left_out) {
    if (counts[metric] < count) catalog.left_out().at(metric).Forget();
  }
}

/// For a shard that is about to have `writer`.
double FindLeftUntil(const snapshot::Shard& shard, const roster::WriterState& writer) {
  if (!writer.taken_over || !shard.is_gauge()) return 0;
  double until = shard.left_until;
  if (shard.dead()) {
    // Where it stores no times, a change is dated when it is seen, and the new writer's have not been yet.
    if (shard.name.mode.fold != Fold::kMostRecent) return WallSeconds();
    for (const double time : shard.entries.timestamps) until = std::fmax(until, time);
  }
  if (writer.process && writer.process != shard.process)
    until = std::max(until, static_cast<double>(host::StartTime(*writer.process)) / 1e9);
  return until;
}

void SetMembership(snapshot::Shards& set, const snapshot::Shard& shard, bool member) {
  if (member) {
    set.insert(&shard);
  } else {
    set.erase(&shard);
  }
}

void ForgetBuckets(Metric& metric, const snapshot::HeldEntries& holding) {
  if (holding.buckets_complete && --metric.bucket_layouts[holding.bucket_hash] == 0)
    metric.bucket_layouts.erase(holding.bucket_hash);
}

/// `key` is the bucket that the holding has just gained. An archive may have its buckets in any order, if a writer was
/// killed while it was making them.
void NoteBucket(const snapshot::Shard& shard, const Key& key, snapshot::HeldEntries& holding) {
  Metric& metric = Catalog::MetricOf(key);
  if (holding.buckets_complete && (metric.reduction.any() || !shard::IsArchive(shard.name))) return;
  if (key.label_set != shard.entries.keys[holding.entries.front()]->label_set) return;
  ForgetBuckets(metric, holding);
  std::size_t hash = 0;
  boost::hash_combine(hash, std::bit_cast<std::uint64_t>(key.form->bound));
  holding.bucket_hash += hash;
  holding.buckets_complete = holding.buckets_complete || key.form->bound == INFINITY;
  if (holding.buckets_complete) ++metric.bucket_layouts[holding.bucket_hash];
}

}  // namespace

void ShardGroup::Count(const snapshot::Shard& shard, bool add) {
  const auto step = [add](std::size_t& count) { add ? ++count : --count; };
  SetMembership(shards, shard, add);
  SetMembership(unfixed, shard, add && !IsFixed(shard.state));
  serial = NextSerial();
  step(shard_tally[shard.liveness]);
  if (shard::IsArchive(shard.name)) return;
  Tally& own = writers[shard.name.id];
  if (own.total() > 0) --writer_tally[own.MostAlive()];
  step(own[shard.liveness]);
  if (own.total() > 0) {
    ++writer_tally[own.MostAlive()];
  } else {
    writers.erase(shard.name.id);
  }
}

void Index::Changed(const TrackedShard* shard) {
  all_.serial = NextSerial();
  totals_valid_ = false;
  if (shard != nullptr) {
    for (ShardGroup* rank : shard->label_ranks) rank->serial = all_.serial;
  } else {
    for (auto& [number, rank] : label_ranks_) rank.serial = all_.serial;
  }
}

TrackedShard& Index::Add(std::unique_ptr<TrackedShard> added) {
  TrackedShard& shard = *added;
  CHECK(shard.entries.size() == 0);
  const bool is_new = owned_.emplace(shard.file.id, std::move(added)).second;
  CHECK(is_new);
  all_.Join(shard);
  SetMembership(troubled_, shard, shard.troubles.any());
  shard.in_cached_sum = true;
  ChooseSum(shard);
  used_bytes_ += shard.used;
  Changed(shard.troubles.any() ? nullptr : &shard);
  return shard;
}

std::unique_ptr<TrackedShard> Index::Remove(TrackedShard& shard) {
  Replace(shard, {}, 0);
  all_.Leave(shard);
  used_bytes_ -= shard.used;
  std::ranges::replace(last_indexed_, &shard, nullptr);

  if (troubled_.erase(&shard) > 0) Changed();
  std::unique_ptr<TrackedShard> removed = std::move(owned_.at(shard.file.id));
  owned_.erase(shard.file.id);
  return removed;
}

TrackedShard* Index::Find(const FileId& file) const {
  const auto found = owned_.find(file);
  return found == owned_.end() ? nullptr : found->second.get();
}

void Index::Append(TrackedShard& shard, const snapshot::Entries& entries) {
  for (const auto& [metric, count] : entries.left_out) shard.entries.left_out[metric] += count;
  if (entries.size() == 0) return;
  const std::size_t first = shard.entries.size();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    shard.entries.Add(entries.keys[i], entries.offsets[i], entries.values[i], entries.timestamp(i), entries.origin(i));
  }
  shard.readable = shard.entries.size();
  AddHoldings(shard, first);
  RestampGauges(shard, first);
}

void Index::Replace(TrackedShard& shard, snapshot::Entries entries, std::size_t readable) {
  CHECK(readable <= entries.size());
  InvalidateCachedSum(shard);
  ForgetShrunkSizes(shard.entries, entries, catalog_);
  // Most often the file has only grown, or been closed, and the holdings that it had are right.
  const bool extends = std::ranges::mismatch(shard.entries.keys, entries.keys).in1 == shard.entries.keys.end();
  if (!extends) RemoveHoldings(shard);
  const std::size_t first = extends ? shard.entries.size() : 0;
  for (const Key* key : shard.entries.keys) catalog_.Release(key);
  shard.entries = std::move(entries);
  shard.readable = readable;
  AddHoldings(shard, first);
  RestampGauges(shard, 0);
  if (readable > 0) last_indexed_[static_cast<std::size_t>(shard.name.type)] = &shard;
}

std::span<const Key* const> Index::LikelyKeys(Type type) const {
  const TrackedShard* model = last_indexed_[static_cast<std::size_t>(type)];
  return model != nullptr ? model->entries.keys : std::span<const Key* const>();
}

void Index::AddHoldings(TrackedShard& shard, std::size_t first) {
  Metric* metric = nullptr;
  snapshot::HeldEntries* holding = nullptr;
  for (std::size_t i = first; i < shard.entries.size(); ++i) {
    const Key& key = *shard.entries.keys[i];
    if (holding == nullptr || key.metric() != metric) {
      metric = &Catalog::MetricOf(key);
      const snapshot::Shard* newest = metric->newest_holder;
      if (metric->holders.empty() || (newest != nullptr && IsNewer(shard, *newest))) metric->newest_holder = &shard;
      const auto [holder, is_new] = metric->holders.try_emplace(&shard);
      holding = &holder->second;
      if (is_new) catalog_.CountHolder(*metric, true);
      if (is_new && metric->rank && !label_ranks_[*metric->rank].shards.contains(&shard)) {
        ShardGroup& rank = *shard.label_ranks.emplace_back(&label_ranks_[*metric->rank]);
        rank.rank = metric->rank;
        rank.Join(shard);
      }
      if (is_new && shard.is_gauge()) ++metric->modes[shard.name.mode];
      shard.metric_count += is_new ? 1 : 0;
      shard.has_reduced_keys = shard.has_reduced_keys || metric->reduction.any();
    }
    holding->entries.push_back(static_cast<std::uint32_t>(i));
    if (key.form->part == Part::kBucket) NoteBucket(shard, key, *holding);
  }
  if (shard.in_cached_sum) AddToCachedSum(shard, first);
  Changed(&shard);
}

void Index::RemoveHoldings(TrackedShard& shard) {
  for (ShardGroup* rank : std::exchange(shard.label_ranks, {})) {
    rank->Leave(shard);
    if (rank->shards.empty()) label_ranks_.erase(int{*rank->rank});
  }
  RestampGauges(shard, 0);
  const Metric* done = nullptr;
  for (const Key* key : shard.entries.keys) {
    Metric& metric = Catalog::MetricOf(*key);
    if (std::exchange(done, &metric) == &metric) continue;
    const auto holder = metric.holders.find(&shard);
    if (holder == metric.holders.end()) continue;
    ForgetBuckets(metric, holder->second);
    if (shard.is_gauge() && --metric.modes[shard.name.mode] == 0) metric.modes.erase(shard.name.mode);
    metric.holders.erase(holder);
    ShrinkIfSparse(metric.holders);
    catalog_.CountHolder(metric, false);
    --shard.metric_count;
    if (metric.newest_holder == &shard) ForgetNewestHolder(metric);
  }
}

void Index::ForgetNewestHolder(Metric& metric) {
  metric.newest_holder = nullptr;
  newest_holders_known_ = false;
}

void Index::FindNewestHolders() {
  for (Metric& metric : catalog_.metrics()) {
    if (metric.newest_holder != nullptr) continue;
    CHECK(!metric.holders.empty());
    metric.newest_holder = std::ranges::min(metric.holders | std::views::keys,
                                            [](const auto* a, const auto* b) { return IsNewer(*a, *b); });
  }
}

void Index::SetState(TrackedShard& shard, snapshot::ShardState state, const roster::WriterState& writer) {
  const Liveness liveness = writer.evidence == shard.evidence ? shard.liveness : writer.liveness();
  CHECK(!IsFixed(state) || state == snapshot::ShardState::kSuperseded || liveness == Liveness::kDead);
  CHECK(state != snapshot::ShardState::kSuperseded || shard.entries.size() == 0);
  const double left_until = FindLeftUntil(shard, writer);
  const bool recounts = liveness != shard.liveness || IsFixed(state) != IsFixed(shard.state);
  if (recounts || left_until != shard.left_until || writer.process != shard.process ||
      writer.inherited != shard.inherited || writer.taken_over != shard.taken_over)
    Changed(&shard);
  const auto count = [&](void (ShardGroup::*step)(const snapshot::Shard&)) {
    (all_.*step)(shard);
    for (ShardGroup* rank : shard.label_ranks) (rank->*step)(shard);
  };
  if (recounts) count(&ShardGroup::Leave);
  shard.state = state;
  shard.liveness = liveness;
  shard.left_until = left_until;
  shard.writer = writer;
  shard.evidence = writer.evidence;
  shard.inherited = writer.inherited;
  shard.taken_over = writer.taken_over;
  shard.process = writer.process;
  shard.leases_unsupported = writer.lease == roster::Lease::kUnsupported;
  if (!recounts) return;
  count(&ShardGroup::Join);
  ChooseSum(shard);
  RestampGauges(shard, 0);
}

void Index::NoteWrites(TrackedShard& shard) {
  CHECK(!IsFixed(shard.state));
  totals_valid_ = false;
  ++all_.writes;
  for (ShardGroup* rank : shard.label_ranks) ++rank->writes;
  shard.seen_to_change = true;
  ChooseSum(shard);
}

void Index::SetTroubles(TrackedShard& shard, snapshot::Troubles troubles) {
  if (troubles.any() != shard.troubles.any()) Changed();
  shard.troubles = std::move(troubles);
  SetMembership(troubled_, shard, shard.troubles.any());
}

void Index::SetFile(TrackedShard& shard, FileStatus file) {
  // On overlayfs, a writer's open gives an open file another identity. The tree will report that as a new shard.
  file.id = shard.file.id;
  if (file.born_ns() != shard.file.born_ns()) {
    for (const Key* key : shard.entries.keys) ForgetNewestHolder(Catalog::MetricOf(*key));
    RestampGauges(shard, 0);
    Changed(&shard);
  }
  shard.file = file;
}

void Index::SetUsed(TrackedShard& shard, std::uint32_t used) {
  used_bytes_ = used_bytes_ - shard.used + used;
  shard.used = used;
}

bool Index::Configure(const Limits& limits, Reducer reducer) {
  Changed();
  return catalog_.Configure(limits, std::move(reducer));
}

void Index::Shrink() {
  ShrinkIfSparse(owned_);
  ShrinkIfSparse(all_.writers);
  for (snapshot::Shards* set : {&all_.shards, &all_.unfixed, &troubled_}) ShrinkIfSparse(*set);
  if (!catalog_.Shrink()) return;
  for (const auto& [id, shard] : owned_)
    std::ranges::transform(shard->entries.keys, shard->entries.slots.begin(), &Key::slot);
  cached_sum_ = std::vector<ExactSum>();
  totals_ = std::vector<ExactSum>();
  cached_sum_valid_ = false;
  Changed();
}

snapshot::Snapshot Index::SnapshotOf(RankId rank) {
  CHECK(all_.shard_tally.total() == owned_.size());
  if (!std::exchange(newest_holders_known_, true)) FindNewestHolders();
  const ShardGroup& group = GroupOf(rank);
  const std::size_t allowance = catalog_.allowance();
  return {.metrics = catalog_.MetricsOf(rank),
          .shards = group.shards,
          .unfixed = group.unfixed,
          .troubled = troubled_,
          .rank_labels = rank ? Labels{{catalog_.rank_label().name, std::to_string(*rank)}} : Labels(),
          .shard_tally = group.shard_tally,
          .writer_tally = group.writer_tally,
          .used_bytes = used_bytes_,
          .spare_memory = std::max(allowance - std::min(allowance, catalog_.bytes()), allowance / 8) /
                          std::max<std::size_t>(label_ranks_.size(), 1),
          .serial = group.serial,
          .writes = group.writes};
}

}  // namespace multiproc::store
