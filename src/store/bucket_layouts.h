#pragma once

#include "multiproc/snapshot/shard.h"
#include "multiproc/store/catalog.h"

/// Keeps `Metric::bucket_layouts`, by which writers that disagree on a histogram's buckets are found.
namespace multiproc::store {

/// `key` is the bucket that the holding has just gained. An archive may have its buckets in any order, if a writer was
/// killed while it was making them.
void NoteBucket(const snapshot::Shard& shard, const Key& key, snapshot::HeldEntries& holding);
void ForgetBuckets(Metric& metric, const snapshot::HeldEntries& holding);

}  // namespace multiproc::store
