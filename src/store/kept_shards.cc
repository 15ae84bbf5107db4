// The part of DirectoryRefresher that goes on counting deleted shards. One that may still be written is read through
// a descriptor, like any other. The rest are added up in one shard for each type, so that they take no more memory
// however many there are.
#include <fmt/format.h>

#include "multiproc/process/resources.h"
#include "multiproc/store/directory_refresher.h"
#include "multiproc/store/entry_collector.h"

namespace multiproc::store {
namespace {

/// No file has such an identity.
FileId IdOfSum(Type type) { return {.device = UINT64_MAX, .inode = static_cast<std::uint64_t>(type)}; }

bool IsSum(const TrackedShard& shard) { return shard.file.id == IdOfSum(shard.name.type); }

/// One entry for each key that any of the shards has, with a reference to it.
snapshot::Entries AddUp(std::span<TrackedShard* const> shards, Catalog& catalog) {
  snapshot::Entries sum;
  boost::unordered_flat_map<const Key*, std::size_t> places;
  for (const TrackedShard* shard : shards) {
    for (std::size_t i = 0; i < shard->entries.size(); ++i) {
      const Key* key = shard->entries.keys[i];
      if (key->is_stub()) continue;
      const auto [place, is_new] = places.try_emplace(key, sum.size());
      if (is_new) sum.Add(catalog.Retain(key), 0, 0, 0, 0);
      sum.values[place->second] += shard->entries.values[i];
    }
  }
  return sum;
}

}  // namespace

void DirectoryRefresher::Depart(TrackedShard& shard, const watch::Touch& last) {
  if (!deletions_.NoteDeparture(shard, last, options_->keep_deleted)) {
    Release(shard);
    return;
  }
  shard.deleted = true;
  kept_.insert(&shard);
  Send(shard, ShardEvent::kChanged);
}

bool DirectoryRefresher::Close() { return deletions_.Close(); }

void DirectoryRefresher::Inherit(DirectoryRefresher& closed) {
  for (TrackedShard* shard : TrackedShards(closed.kept_)) {
    if (!IsSum(*shard) && !closed.deletions_.Has(shard->file.id)) continue;
    snapshot::Entries entries = Translate(*shard, index_.catalog());
    closed.Send(*shard, ShardEvent::kChanged);
    Adopt(closed.Release(*shard), std::move(entries));
  }
  deletions_.Inherit(closed.deletions_);
}

void DirectoryRefresher::Hold(TrackedShard& shard, const UniqueFd& file) const {
  if (!options_->keep_deleted) shard.held = {};
  if (!options_->keep_deleted || shard.held || shard.name.mode.live) return;
  // Connections need descriptors too. Without one, a deleted shard keeps the values that it had.
  auto copy = Duplicate(file);
  if (copy && std::cmp_less(copy->get(), process::DescriptorLimit() / 2)) shard.held = std::move(*copy);
}

void DirectoryRefresher::SettleDeletions(Clock::time_point now) {
  for (TrackedShard* shard : deletions_.Settle(index_, seals_.archives(), kept_, now)) Release(*shard);
  if (options_->keep_deleted || kept_.empty()) return;
  for (TrackedShard* shard : TrackedShards(kept_)) Release(*shard);
  deletions_.NoteNothingKept();
}

/// It stands in for a read where there is no file, since the rules may have changed.
void DirectoryRefresher::RestateKept(TrackedShard& shard) {
  snapshot::Entries entries = Translate(shard, index_.catalog());
  const std::size_t count = entries.size();
  index_.Replace(shard, std::move(entries), count);
  index_.SetTroubles(shard, {});
  Set(shard, ShardState::kFrozen, {.evidence = Evidence::kLeaseFree, .lease = liveness::Lease::kFree});
}

void DirectoryRefresher::FoldKept() {
  std::map<Type, std::vector<TrackedShard*>> finished;
  for (TrackedShard* shard : kept_) {
    if (!IsSum(*shard) && (IsFixed(shard->state) || (shard->is_gauge() && shard->dead())))
      finished[shard->name.type].push_back(shard);
  }
  for (auto& [type, shards] : finished) {
    const std::size_t count = shards.size();
    if (type != Type::kGauge) {
      TrackedShard* sum = shards.emplace_back(&SumOfKept(type));
      index_.Replace(*sum, AddUp(shards, index_.catalog()), 0);
      RestateKept(*sum);
    }
    for (TrackedShard* shard : std::span(shards).first(count)) Release(*shard);
  }
}

TrackedShard& DirectoryRefresher::SumOfKept(Type type) {
  if (index_.Find(IdOfSum(type)) == nullptr) {
    auto sum = std::make_unique<TrackedShard>();
    sum->file.id = IdOfSum(type);
    sum->file_name = fmt::format("deleted {} shards", ToString(type));
    sum->name = {.type = type, .id = "deleted"};
    sum->deleted = true;
    Adopt(std::move(sum), {});
  }
  return *index_.Find(IdOfSum(type));
}

}  // namespace multiproc::store
