#include "multiproc/store/indexing.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "multiproc/base/text.h"

namespace multiproc::store {

Indexing::Indexing(Index& index, TrackedShard& shard, shard::Bytes& bytes, std::uint32_t used, std::uint64_t size,
                   From from, const Limits& limits)
    : index_(index),
      shard_(shard),
      from_(from),
      used_(used),
      width_(shard.width),
      collector_(index.catalog(), shard,
                 from == From::kLastUsed ? EntryCollector::Purpose::kAppend : EntryCollector::Purpose::kReplace) {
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
    collector_.Reserve(std::max(shard.entries.size(), std::min(likely_.size(), room)));
  }
  const auto walked =
      shard::Walk(bytes, extent, width_, limits.bytes_per_key, [this](const shard::Entry& entry) { Add(entry); });
  if (!damaged()) troubles_.damage = walked.damage;
  if (walked.oversize_keys > 0) {
    troubles_.excess = fmt::format("it has a key over limits.bytes_per_key ({})", HumanBytes(limits.bytes_per_key));
  }
  if (collector_.has_too_many_families()) {
    troubles_.excess =
        fmt::format("it has more families than limits.families_per_shard ({}); the later ones are skipped",
                    limits.families_per_shard);
  }
  troubles_.crowded_out = troubles_.crowded_out || collector_.crowded_out();
}

void Indexing::Add(const shard::Entry& entry) {
  const std::size_t next = collector_.entries().size();
  const std::string problem = collector_.Add(entry, next < likely_.size() ? likely_[next] : nullptr);
  if (!problem.empty() && !damaged())
    troubles_.damage = fmt::format("the key before byte {} is bad: {}", entry.offset, problem);
}

/// Where the pass found the entry that the shard has now at `old`, going by its offset.
std::optional<std::size_t> Indexing::FindAgain(std::size_t old, std::size_t found) const {
  const std::span offsets = std::span(collector_.entries().offsets).first(found);
  const std::uint32_t offset = shard_.entries.offsets[old];
  if (old < found && offsets[old] == offset) return old;
  const auto place = std::ranges::lower_bound(offsets, offset);
  return place != offsets.end() && *place == offset ? std::optional<std::size_t>(place - offsets.begin())
                                                    : std::nullopt;
}

bool Indexing::FindsChangedValue() const {
  if (from_ == From::kLastUsed) return false;
  const snapshot::Entries& found = collector_.entries();
  for (std::size_t old = 0; old < shard_.entries.size(); ++old) {
    const auto again = FindAgain(old, found.size());
    if (again &&
        std::bit_cast<std::uint64_t>(found.values[*again]) != std::bit_cast<std::uint64_t>(shard_.entries.values[old]))
      return true;
  }
  return false;
}

/// Shards only grow. One that holds just the start of what it held was cut, however tidy it looks.
bool Indexing::IsShrunk() const {
  const std::vector<const Key*>& keys = collector_.entries().keys;
  const std::vector<const Key*>& old_keys = shard_.entries.keys;
  return keys.size() < old_keys.size() && std::equal(keys.begin(), keys.end(), old_keys.begin()) &&
         !std::ranges::all_of(
             std::span(old_keys).subspan(keys.size()),
             [](const Key* key) { return key->metric()->overflow.has_value(); });
}

void Indexing::KeepLostEntries() {
  const snapshot::Entries& now = collector_.entries();
  const std::size_t count = now.size();
  const boost::unordered_flat_set<const Key*> found(now.keys.begin(), now.keys.end());
  for (std::size_t old = 0; old < shard_.entries.size(); ++old) {
    const Key* key = shard_.entries.keys[old];
    const auto again = FindAgain(old, count);
    // Many entries may share a reduced key, and a new rule gives an entry another key. Its place tells then.
    const bool is_reduced = key->metric()->reduction.any();
    const bool in_its_place = again && now.keys[*again]->metric() == key->metric();
    const bool is_found =
        (shard_.has_reduced_keys && in_its_place) || (is_reduced ? in_its_place : found.contains(key));
    if (!is_found && !key->is_stub()) collector_.Keep(old);
  }
}

void Indexing::Commit() {
  if (from_ == From::kLastUsed) {
    index_.Append(shard_, collector_.Take());
  } else {
    const std::size_t readable = collector_.entries().size();
    if (from_ == From::kStart) {
      if (!troubles_.any() && IsShrunk()) troubles_.damage = "it has lost entries";
      if (damaged() || !troubles_.excess.empty()) KeepLostEntries();
    }
    index_.Replace(shard_, collector_.Take(), readable);
  }
  shard_.width = width_;
  index_.SetUsed(shard_, used_);
  index_.SetTroubles(shard_, std::move(troubles_));
}

}  // namespace multiproc::store
