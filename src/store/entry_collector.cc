#include "multiproc/store/entry_collector.h"

#include <cmath>

namespace multiproc::store {

EntryCollector::EntryCollector(Catalog& catalog, const TrackedShard& shard, Purpose purpose)
    : catalog_(catalog),
      shard_(shard),
      appends_(purpose == Purpose::kAppend),
      credit_(purpose == Purpose::kReplace ? shard.entries.size() * cost::OfEntry(shard.name.type) : 0) {}

EntryCollector::~EntryCollector() {
  for (const Key* key : entries_.keys) catalog_.Release(key);
}

std::string EntryCollector::Add(const shard::Entry& entry, const Key* likely, std::uint64_t origin) {
  Catalog::Acquired acquired = catalog_.Acquire(shard_.name.type, entry.key, shard_.writer_labels, likely, credit_);
  if (acquired.key == nullptr) return std::move(acquired.problem);
  if (acquired.key->metric() == last_metric_ || HasRoomFor(*acquired.key->metric())) {
    last_metric_ = acquired.key->metric();
    Put(acquired.key, entry, origin != 0 ? origin : acquired.origin, 1);
  } else {
    catalog_.Release(acquired.key);
  }
  return "";
}

void EntryCollector::Keep(std::size_t entry) {
  const snapshot::Entries& old = shard_.entries;
  const Key* key = old.keys[entry];
  Put(catalog_.Retain(key),
      {.offset = old.offsets[entry], .value = old.values[entry], .timestamp = old.timestamp(entry)}, old.origin(entry),
      key->is_stub() ? old.left_out.at(key->metric()) : 1);
}

/// Even a stub takes room, so these limits are on metrics whether or not they are admitted.
bool EntryCollector::HasRoomFor(const Metric& metric) {
  const Limits& limits = catalog_.limits();
  if (new_metrics_.contains(&metric) || (appends_ && metric.holders.contains(&shard_))) return true;
  if (metric.rank) new_ranks_.insert(*metric.rank);
  // Each rank that the shard has may have as many as a shard in a directory of its own.
  const std::size_t count = (new_metrics_.size() + (appends_ ? shard_.metric_count : 0)) /
                            std::max({std::size_t{1}, new_ranks_.size(), shard_.label_ranks.size()});
  if (count >= limits.families_per_shard) {
    has_too_many_families_ = true;
    return false;
  }
  if (!metric.holders.contains(&shard_)) {
    // The more families a shard has, the less of the last room it may take, so that a bad one does not shut out the
    // rest.
    const double reserve = 0.1 * (1 - (1 / std::sqrt(count + 1)));
    const auto families =
        static_cast<double>(catalog_.MetricsOf(metric.rank).size() - 1) / static_cast<double>(limits.families);
    if (catalog_.stub_share(new_holdings_ * cost::OfStub(metric.type)) > kMostStubShare - reserve ||
        (metric.holders.empty() && families >= 1 - reserve)) {
      crowded_out_ = true;
      return false;
    }
    ++new_holdings_;
  }
  new_metrics_.insert(&metric);
  return true;
}

void EntryCollector::Put(const Key* key, const shard::Entry& entry, std::uint64_t origin, std::size_t stands_for) {
  if (key->is_stub()) {
    const auto [count, is_first] = entries_.left_out.try_emplace(key->metric());
    count->second += stands_for;
    if (!is_first || (appends_ && shard_.entries.left_out.contains(key->metric()))) {
      catalog_.Release(key);
      return;
    }
  }
  entries_.Add(key, entry.offset, entry.value, entry.timestamp, origin);
}

snapshot::Entries Translate(const TrackedShard& shard, Catalog& catalog) {
  EntryCollector collector(catalog, shard, EntryCollector::Purpose::kImport);
  const snapshot::Entries& entries = shard.entries;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries.keys[i]->is_stub()) continue;
    collector.Add({entries.keys[i]->Text(), entries.offsets[i], entries.values[i], entries.timestamp(i)}, nullptr,
                  entries.origin(i));
  }
  return collector.Take();
}

}  // namespace multiproc::store
