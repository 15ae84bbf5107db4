// The part of DirectoryRefresher that every scrape runs: it reads what no event tells of.

#include "multiproc/store/directory_refresher.h"

namespace multiproc::store {
namespace {

/// Between scrapes the writers push all of it out of the cache: first the shards, then what they point to.
void PrefetchAhead(std::span<TrackedShard* const> shards) {
  if (shards.size() <= 2) return;
  constexpr std::size_t kCacheLine = 64;
  for (std::size_t offset = 0; offset < sizeof(TrackedShard); offset += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const char*>(shards[2]) + offset);
  shards[1]->mapping.Prefetch();
  __builtin_prefetch(shards[1]->entries.offsets.data());
  __builtin_prefetch(shards[1]->entries.values.data());
}

}  // namespace

void DirectoryRefresher::ReadRanks(Pass& pass) {
  const Demand& demand = pass.task.demand;
  const bool to_be_served = demand.families != Families::kNone;
  if (to_be_served && options_->probe_liveness) {
    for (TrackedShard* shard : writers_.TakeClosing(demand.now)) Visit(*shard, VisitFor::kProbe, pass);
    CheckWriters(demand.only && ranks_.Has(*demand.only) ? ranks_.PartOf(*demand.only) : std::nullopt, pass);
  }
  const bool reads_whole = ranks_.IsWhole(demand);
  if (to_be_served) ReadUnfixed(reads_whole, pass);
  if (to_be_served && !reads_whole && ranks_.MayHaveUnrankedEngine())
    ReadPlaces(ranks_.PlacesOf(std::nullopt, Families::kNamed), pass);
  ReadAgain(ranks_.LabelWriters(), pass);
  ReadAgain(ranks_.Split(pass.task.directory, pass.task.overview), pass);
  if (reads_whole) return;
  for (const RankId part : ranks_.PartsIn(demand.only)) {
    if (to_be_served && ranks_.Exists(part)) ReadPlaces(ranks_.PlacesOf(part, demand.families), pass);
    if (demand.families != Families::kAll && ranks_.Exists(part) && ranks_.NeedsAllValues(part))
      ReadPlaces(ranks_.PlacesOf(part, Families::kAll), pass);
  }
}

/// A copy, which visits to its shards leave as it is.
std::span<TrackedShard* const> DirectoryRefresher::Unfixed() {
  if (std::exchange(unfixed_serial_, index_.serial()) != index_.serial()) {
    unfixed_.clear();
    for (const snapshot::Shard* shard : index_.unfixed()) unfixed_.push_back(index_.Find(shard->file.id));
    SortByInode(unfixed_);
  }
  return unfixed_;
}

void DirectoryRefresher::CheckWriters(RankId part, Pass& pass) {
  if (!ranks_.StartsRound(part, processes_.round())) return;
  std::vector<TrackedShard*> own;
  if (part)
    std::ranges::copy(ranks_.PlacesOf(part, Families::kNamed).entries | std::views::keys, std::back_inserter(own));
  const WriterWatch::Due due = writers_.FindDue(part ? own : Unfixed(), !part, pass.task.demand.now);
  for (TrackedShard* shard : due.to_probe) {
    if (!IsFixed(shard->state)) Visit(*shard, VisitFor::kProbe, pass);
  }
  for (TrackedShard* shard : due.to_doubt) Send(*shard, roster::Doubted{});
}

/// Without `values` it looks only for new entries, which may be of any rank.
void DirectoryRefresher::ReadUnfixed(bool values, Pass& pass) {
  const std::span<TrackedShard* const> shards = Unfixed();
  for (std::size_t i = 0; i < shards.size(); ++i) {
    if (values) {
      PrefetchAhead(shards.subspan(i));
      NoteRead(*shards[i], pass.loader.ReadMapped(*shards[i]), pass);
    } else if (const auto result = Loader::CheckMapped(*shards[i]); result != Loader::ReadResult::kUnchanged) {
      NoteRead(*shards[i], result, pass);
    }
  }
}

void DirectoryRefresher::ReadPlaces(const MetricPlaces& places, Pass& pass) {
  for (const auto& [shard, entries] : places.entries) {
    // `ReadUnfixed` has read those that have no mapping.
    if (!shard->mapping) continue;
    // Any write may show that a writer is not what it seemed.
    if (shard->dead() || (shard->inherited && shard->is_gauge())) {
      NoteRead(*shard, pass.loader.ReadMapped(*shard), pass);
    } else if (!entries.empty()) {
      NoteRead(*shard, pass.loader.ReadMapped(*shard, entries), pass);
    }
  }
}

void DirectoryRefresher::NoteRead(TrackedShard& shard, Loader::ReadResult result, Pass& pass) {
  using enum Loader::ReadResult;
  if (result == kTruncated) Send(shard, ShardEvent::kChanged);
  if (result == kTruncated || result == kOutgrown) {
    Visit(shard, VisitFor::kRead, pass);
  } else if (shard.dead() || (result == kValuesChanged && shard.inherited)) {
    Send(shard, roster::ValuesRead{.any = shard.entries.size() > 0, .changed = result == kValuesChanged});
  }
}

}  // namespace multiproc::store
