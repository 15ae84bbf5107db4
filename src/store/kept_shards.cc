// The part of DirectoryRefresher that goes on counting deleted shards. One that may still be written is read through
// a descriptor, like any other. The rest are added up in one shard for each type, so that they take no more memory
// however many there are.
#include <fmt/format.h>

#include "multiproc/host/resources.h"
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

void DirectoryRefresher::Depart(TrackedShard& shard, const locate::Touch& last) {
  if (!deletions_.NoteDeparture(shard, last, options_->keep_deleted)) {
    Release(shard);
    return;
  }
  shard.deleted = true;
  kept_.insert(&shard);
  Send(shard, ShardEvent::kChanged);
}

std::optional<Remains> DirectoryRefresher::Close() {
  std::optional<Remains> remains = deletions_.Close(index_);
  for (TrackedShard* shard : TrackedShards(kept_)) {
    if (remains && !IsSum(*shard) && !deletions_.Keeps(shard->file.id)) Release(*shard);
  }
  return remains;
}

void DirectoryRefresher::Inherit(DirectoryRefresher& closed) {
  for (TrackedShard* shard : TrackedShards(closed.kept_)) {
    if (index_.Find(shard->file.id) != nullptr) continue;
    snapshot::Entries entries = Translate(*shard, index_.catalog());
    closed.Send(*shard, ShardEvent::kChanged);
    Adopt(closed.Release(*shard), std::move(entries));
  }
  deletions_.Inherit(closed.deletions_);
  for (const auto& [file, shard] : index_.shards()) {
    if (!shard->deleted) deletions_.NoteArrival(file);
  }
}

void DirectoryRefresher::Hold(TrackedShard& shard, const UniqueFd& file) const {
  if (!options_->keep_deleted) shard.held = {};
  if (!options_->keep_deleted || shard.held || shard.name.mode.live) return;
  // Connections need descriptors too. Without one, a deleted shard keeps the values that it had.
  auto copy = Duplicate(file);
  if (copy && std::cmp_less(copy->get(), host::DescriptorLimit() / 2)) shard.held = std::move(*copy);
}

void DirectoryRefresher::SettleDeletions(Pass& pass) {
  for (TrackedShard* archive : seals_.archives()) {
    if (archive->deleted) continue;
    const bool is_news = NeedsReading(archive->state);
    if (is_news) Visit(*archive, VisitFor::kProbe, pass);
    // Without events, or while a tool keeps it open, it may change at any time.
    if (is_news ? !NeedsReading(archive->state) : !IsFixed(archive->state) && archive->seal.empty())
      deletions_.NoteArchive(*archive, pass.task.demand.now);
  }
  if (!pass.outcome.misplaced.empty()) return;

  for (TrackedShard* shard : deletions_.Settle(index_, kept_, pass.task.demand.now)) Release(*shard);
  if (options_->keep_deleted || kept_.empty()) return;
  for (TrackedShard* shard : TrackedShards(kept_)) Release(*shard);
  deletions_.NoteDropped();
}

/// It stands in for a read where there is no file, since the rules may have changed.
void DirectoryRefresher::RestateKept(TrackedShard& shard) {
  if (!shard.entries.left_out.empty()) deletions_.NoteDropped();
  snapshot::Entries entries = Translate(shard, index_.catalog());
  const std::size_t count = entries.size();
  index_.Replace(shard, std::move(entries), count);
  index_.SetTroubles(shard, {});
  Set(shard, ShardState::kFrozen, {.evidence = Evidence::kLeaseFree, .lease = roster::Lease::kFree});
}

void DirectoryRefresher::FoldKept() {
  std::map<Type, std::vector<TrackedShard*>> finished;
  for (TrackedShard* shard : kept_) {
    if (!deletions_.is_settled() || IsSum(*shard) || seals_.Covers(shard->seal)) continue;
    if (!IsFixed(shard->state) && (!shard->is_gauge() || !shard->dead())) continue;
    if (!shard->entries.left_out.empty()) deletions_.NoteDropped();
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
    sum->name = {.type = type, .id = "deleted"};
    sum->deleted = true;
    Adopt(std::move(sum), {});
  }
  TrackedShard& sum = *index_.Find(IdOfSum(type));
  sum.file_name = fmt::format("deleted {} shards", ToString(type));
  return sum;
}

}  // namespace multiproc::store
