#include "multiproc/store/directory.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <boost/container_hash/hash.hpp>

#include "multiproc/shard/archive.h"

namespace multiproc::store {
namespace {

void AddValues(const Shard& shard, std::size_t first, std::vector<ExactSum>& totals) {
  if (shard.is_gauge()) return;
  const std::span slots = shard.entries.slots;
  const std::span values = shard.entries.values;
  for (std::size_t i = first; i < slots.size(); ++i) totals[slots[i]].Add(values[i]);
}

void NoteBucket(Metric& metric, Holding& holding, double bound) {
  if (holding.buckets_complete) return;
  boost::hash_combine(holding.bucket_hash, std::bit_cast<std::uint64_t>(bound));
  holding.buckets_complete = bound == INFINITY;
  if (holding.buckets_complete) ++metric.bucket_layouts[holding.bucket_hash];
}

}  // namespace

void Directory::Changed() {
  version_ = NextVersion();
  totals_current_ = false;
}

void Directory::Add(Shard& shard) {
  shard.directory = this;
  shard.frozen = false;
  shard.still = false;
  shards_.insert(&shard);
  moving_.insert(&shard);
  unfrozen_.insert(&shard);
  if (shard.troubles.any()) troubled_.insert(&shard);
  used_bytes_ += shard.used;
  Count(shard, true);
  Classify(shard);
  Changed();
}

void Directory::Remove(Shard& shard) {
  Replace(shard, {}, 0);
  Count(shard, false);
  used_bytes_ -= shard.used;
  std::ranges::replace(last_indexed_, &shard, nullptr);
  shards_.erase(&shard);
  unfrozen_.erase(&shard);
  moving_.erase(&shard);
  troubled_.erase(&shard);
  shard.directory = nullptr;
}

void Directory::Append(Shard& shard, const Entries& entries) {
  const std::size_t first = shard.entries.size();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    shard.entries.Add(entries.keys[i], entries.offsets[i], entries.values[i], entries.timestamp(i));
  }
  shard.readable = shard.entries.size();
  Index(shard, first);
}

void Directory::Replace(Shard& shard, Entries entries, std::size_t readable) {
  Unindex(shard);
  shard.entries = std::move(entries);
  shard.readable = readable;
  Index(shard, 0);
  if (readable > 0) last_indexed_[static_cast<std::size_t>(shard.name.type)] = &shard;
}

std::span<Key* const> Directory::LikelyKeys(shard::Type type) const {
  const Shard* model = last_indexed_[static_cast<std::size_t>(type)];
  return model != nullptr ? model->entries.keys : std::span<Key* const>();
}

void Directory::Index(Shard& shard, std::size_t first) {
  Metric* metric = nullptr;
  Holding* holding = nullptr;
  for (std::size_t i = first; i < shard.entries.size(); ++i) {
    const Key& key = *shard.entries.keys[i];
    if (holding == nullptr || key.metric != metric) {
      metric = key.metric;
      holding = &metric->holders[&shard];
    }
    holding->entries.push_back(static_cast<std::uint32_t>(i));
    if (key.part == shard::Part::kBucket) NoteBucket(*metric, *holding, key.bound);
  }
  if (shard.still) AddToStill(shard, first);
  Changed();
}

void Directory::Unindex(Shard& shard) {
  // Subtracting cannot undo an infinity or a NaN, so the still totals are added up anew.
  if (shard.still && !shard.is_gauge() && shard.entries.size() > 0) still_current_ = false;
  const Metric* done = nullptr;
  for (const Key* key : shard.entries.keys) {
    Metric& metric = *key->metric;
    if (std::exchange(done, &metric) == &metric) continue;
    const auto holder = metric.holders.find(&shard);
    if (holder == metric.holders.end()) continue;
    if (holder->second.buckets_complete && --metric.bucket_layouts[holder->second.bucket_hash] == 0) {
      metric.bucket_layouts.erase(holder->second.bucket_hash);
    }
    metric.holders.erase(holder);
  }
  for (Key* key : shard.entries.keys) catalog_.Release(key);
}

void Directory::SetState(Shard& shard, liveness::State state, bool frozen) {
  if (state == shard.state && frozen == shard.frozen) return;
  Count(shard, false);
  shard.state = state;
  Count(shard, true);
  shard.frozen = frozen;
  if (frozen) {
    unfrozen_.erase(&shard);
  } else {
    unfrozen_.insert(&shard);
  }
  Classify(shard);
  Changed();
}

void Directory::NoteWrites(Shard& shard) {
  totals_current_ = false;
  ++writes_;
  shard.written = true;
  Classify(shard);
}

/// Where liveness is unknown most shards are dead, and those that have never changed count as still.
void Directory::Classify(Shard& shard) {
  const bool still = shard.frozen || (shard.state == liveness::State::kUnknown && !shard.written);
  if (std::exchange(shard.still, still) == still) return;
  if (still) {
    moving_.erase(&shard);
    AddToStill(shard, 0);
  } else {
    moving_.insert(&shard);
    if (!shard.is_gauge() && shard.entries.size() > 0) still_current_ = false;
  }
}

void Directory::SetTroubles(Shard& shard, Troubles troubles) {
  if (troubles.clipped != shard.troubles.clipped) Changed();
  shard.troubles = std::move(troubles);
  if (shard.troubles.any()) {
    troubled_.insert(&shard);
  } else {
    troubled_.erase(&shard);
  }
}

void Directory::SetFile(Shard& shard, const FileStatus& file) {
  if (file.born_ns() != shard.file.born_ns()) Changed();
  shard.file = file;
}

void Directory::SetUsed(Shard& shard, std::uint32_t used) {
  used_bytes_ = used_bytes_ - shard.used + used;
  shard.used = used;
}

void Directory::SetCapacity(Capacity capacity) {
  catalog_.SetCapacity(std::move(capacity));
  Changed();
}

void Directory::Count(const Shard& shard, bool add) {
  const auto step = [add](std::size_t& count) { add ? ++count : --count; };
  step(shard_tally_[shard.state]);
  if (shard::IsArchive(shard.name)) return;

  Tally& own = writers_[shard.name.id];
  const auto most_alive = [&] {
    return static_cast<std::size_t>(std::ranges::find_if(own.counts, std::identity()) - own.counts.begin());
  };
  if (own.total() > 0) --writer_tally_.counts[most_alive()];
  step(own[shard.state]);
  if (own.total() > 0) {
    ++writer_tally_.counts[most_alive()];
  } else {
    writers_.erase(shard.name.id);
  }
}

void Directory::AddToStill(const Shard& shard, std::size_t first) {
  if (!still_current_) return;
  still_totals_.resize(catalog_.slot_count());
  AddValues(shard, first, still_totals_);
}

bool Directory::HoldsOnlyZeros() const {
  if (const std::pair now(version_, writes_); zeros_checked_at_ != now) {
    zeros_checked_at_ = now;
    only_zeros_ = std::ranges::all_of(shards_, [](const Shard* shard) {
      return std::ranges::all_of(shard->entries.values, [](double value) { return value == 0; });
    });
  }
  return only_zeros_ && troubled_.empty();
}

std::span<const ExactSum> Directory::Totals() {
  if (totals_current_) return totals_;
  if (!std::exchange(still_current_, true)) {
    still_totals_.assign(catalog_.slot_count(), {});
    for (const Shard* shard : shards_) {
      if (shard->still) AddValues(*shard, 0, still_totals_);
    }
  }
  totals_ = still_totals_;
  totals_.resize(catalog_.slot_count());
  for (const Shard* shard : moving_) AddValues(*shard, 0, totals_);
  totals_current_ = true;
  return totals_;
}

}  // namespace multiproc::store
