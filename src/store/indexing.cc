#include "multiproc/store/indexing.h"

#include <algorithm>

#include <fmt/format.h>

#include "multiproc/base/text.h"

namespace multiproc::store {

Indexing::Indexing(Index& index, TrackedShard& shard, shard::Bytes& bytes, std::uint32_t used, std::uint64_t size,
                   From from, const Limits& limits)
    : index_(index), shard_(shard), from_(from), used_(used), width_(shard.width) {
  if (from == From::kLastUsed) troubles_ = shard.troubles;
  troubles_.access.reset();
  if (used > size || used % 8 != 0) {
    troubles_.damage =
        fmt::format("its header says that {} bytes are used, and it has {}", static_cast<std::int32_t>(used), size);
  }
  if (used > limits.bytes_per_shard && used <= INT32_MAX) {
    troubles_.excess = fmt::format("it uses {}, over limits.bytes_per_shard ({})", HumanBytes(used),
                                   HumanBytes(limits.bytes_per_shard));
    if (used <= size) return;
  }

  const std::uint64_t readable = std::min<std::uint64_t>(size, limits.bytes_per_shard);
  const shard::Extent extent{.begin = from == From::kLastUsed ? shard.used : shard::kHeaderBytes,
                             .end = static_cast<std::uint32_t>(std::min<std::uint64_t>(used, readable))};
  if (from != From::kLastUsed) {
    width_ = shard::DetectWidth(bytes, extent.end);
    likely_ = index.LikelyKeys(shard.name.type);
    constexpr std::size_t kSmallestEntry = 32;
    const std::size_t room = extent.end / kSmallestEntry;
    entries_.Reserve(std::min(likely_.size(), room));
  }
  const auto walked =
      shard::Walk(bytes, extent, width_, limits.bytes_per_key, [this](const shard::Entry& entry) { Add(entry); });
  if (!damaged()) troubles_.damage = walked.damage;
  if (walked.oversize_keys > 0) {
    troubles_.excess = fmt::format("it has a key over limits.bytes_per_key ({})", HumanBytes(limits.bytes_per_key));
  }
}

Indexing::~Indexing() {
  for (const Key* key : entries_.keys) index_.catalog().Release(key);
}

void Indexing::Add(const shard::Entry& entry) {
  // A right guess spares hashing the key and finding it in a large table.
  if (entries_.size() < likely_.size() && likely_[entries_.size()]->raw == entry.key) {
    const Key* key = likely_[entries_.size()];
    Catalog::Retain(key);
    entries_.Add(key, entry.offset, entry.value, entry.timestamp);
    return;
  }
  Catalog::Acquired acquired = index_.catalog().Acquire(shard_.name.type, entry.key);
  if (acquired.key != nullptr) {
    entries_.Add(acquired.key, entry.offset, entry.value, entry.timestamp);
  } else if (acquired.problem.empty()) {
    troubles_.clipped.insert(std::move(acquired.over_capacity));
  } else if (!damaged()) {
    troubles_.damage = fmt::format("the key before byte {} is bad: {}", entry.offset, acquired.problem);
  }
}

/// Shards only grow. One that holds just the start of what it held was cut, however tidy it looks.
bool Indexing::IsShrunk() const {
  const std::vector<const Key*>& old_keys = shard_.entries.keys;
  return entries_.size() < old_keys.size() && std::equal(entries_.keys.begin(), entries_.keys.end(), old_keys.begin());
}

void Indexing::KeepLostEntries() {
  const boost::unordered_flat_set<const Key*> found(entries_.keys.begin(), entries_.keys.end());
  const snapshot::Entries& old = shard_.entries;
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (found.contains(old.keys[i])) continue;
    Catalog::Retain(old.keys[i]);
    entries_.Add(old.keys[i], old.offsets[i], old.values[i], old.timestamp(i));
  }
}

void Indexing::Commit() {
  if (from_ == From::kLastUsed) {
    if (entries_.size() > 0) index_.Append(shard_, std::exchange(entries_, {}));
  } else {
    const std::size_t readable = entries_.size();
    if (from_ == From::kStart) {
      if (!troubles_.any() && IsShrunk()) troubles_.damage = "it has lost entries";
      if (damaged() || !troubles_.excess.empty()) KeepLostEntries();
    }
    index_.Replace(shard_, std::exchange(entries_, {}), readable);
  }
  shard_.width = width_;
  index_.SetUsed(shard_, used_);
  index_.SetTroubles(shard_, std::move(troubles_));
}

}  // namespace multiproc::store
