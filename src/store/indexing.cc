#include "multiproc/store/indexing.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/format.h>

#include "multiproc/base/text.h"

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
