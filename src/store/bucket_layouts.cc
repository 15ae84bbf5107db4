#include "bucket_layouts.h"

#include <bit>
#include <cmath>

#include <boost/container_hash/hash.hpp>

#include "multiproc/shard/archive.h"

namespace multiproc::store {

void ForgetBuckets(Metric& metric, const snapshot::HeldEntries& holding) {
  if (holding.buckets_complete && --metric.bucket_layouts[holding.bucket_hash] == 0)
    metric.bucket_layouts.erase(holding.bucket_hash);
}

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

}  // namespace multiproc::store
