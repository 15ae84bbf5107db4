// The part of DirectoryRefresher that goes on counting deleted shards. One that may still be written is read through
// a descriptor, like any other. The rest are added up in one shard for each type, so that they take no more memory
// however many there are.

#include <algorithm>

#include <fmt/format.h>

#include "multiproc/base/exact_sum.h"
#include "multiproc/host/process.h"
#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"
#include "multiproc/store/directory_refresher.h"
#include "multiproc/store/indexing.h"

namespace multiproc::store {
namespace {

/// No file has such an identity.
FileId IdOfSum(Type type) { return {.device = UINT64_MAX, .inode = static_cast<std::uint64_t>(type)}; }

bool IsSum(const TrackedShard& shard) { return shard.file.id == IdOfSum(shard.name.type); }

/// One entry for each key that any of the shards has, with a reference to it. Rounded up, so that no total falls.
snapshot::Entries AddUp(std::span<TrackedShard* const> shards, Catalog& catalog) {
  snapshot::Entries sum;
  std::vector<ExactSum> totals;
  boost::unordered_flat_map<const Key*, std::size_t> places;
  for (const TrackedShard* shard : shards) {
    for (std::size_t i = 0; i < shard->entries.size(); ++i) {
      const Key* key = shard->entries.keys[i];
      if (key->is_stub()) continue;
      const auto [place, is_new] = places.try_emplace(key, sum.size());
      if (is_new) sum.Add(catalog.Retain(key), 0, 0, 0, 0);
      totals.resize(sum.size());
      totals[place->second].Add(shard->entries.values[i]);
    }
  }
  std::ranges::transform(totals, sum.values.begin(), &ExactSum::Ceiling);
  return sum;
}

/// Adds shards to a `SavedDirectory`, with each key once.
class ShardSaver {
 public:
  explicit ShardSaver(SavedDirectory& out) : out_(out) {}

  void AddName(const TrackedShard& shard, SavedShard::SavedAs kind) {
    out_.shards.push_back({kind, shard::FormatName(shard.name), shard.file.id, shard.file.modified_ns, shard.process});
  }

  /// False if it does not fit in `room`.
  bool AddWhole(const TrackedShard& shard, SavedShard::SavedAs kind, std::size_t& room) {
    constexpr std::size_t kBytesPerName = 128;
    const std::span keys = std::span(shard.entries.keys).first(shard.is_gauge() ? 0 : shard.entries.size());
    std::size_t bytes = kBytesPerName + (keys.size() * sizeof(SavedShard::SavedEntry));
    if (bytes > room) return false;
    for (const Key* key : keys) bytes += places_.contains(key) ? 0 : key->text_size() + sizeof(std::uint64_t);
    if (bytes > room) return false;
    room -= bytes;
    AddName(shard, kind);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (keys[i]->is_stub()) continue;
      const auto [place, is_new] = places_.try_emplace(keys[i], out_.keys.size());
      if (is_new) out_.keys.push_back(keys[i]->Text());
      out_.shards.back().entries.push_back({place->second, shard.entries.offsets[i], shard.entries.values[i]});
    }
    return true;
  }

 private:
  SavedDirectory& out_;
  boost::unordered_flat_map<const Key*, std::uint32_t> places_;
};

snapshot::Entries Import(const SavedShard& saved, const SavedDirectory& directory, const TrackedShard& shard,
                         Catalog& catalog) {
  EntryCollector collector(catalog, shard, EntryCollector::Purpose::kImport);
  for (const auto& [key, offset, value] : saved.entries) collector.Add({directory.keys.at(key), offset, value});
  return collector.Take();
}

/// A directory that was wiped is another run's, though it is the same directory.
bool IsSameRun(const SavedDirectory& saved, const Index& index) {
  // A process that /proc hides is no sign of that.
  const auto is_seen = [](const host::Identity& process) { return host::Find(process.pid) == process; };
  const auto goes_on = [&](const SavedShard& shard) {
    const TrackedShard* present = index.Find(shard.file);
    return (present != nullptr && present->file_name == shard.name) || (shard.writer && is_seen(*shard.writer));
  };
  return std::ranges::any_of(saved.shards, goes_on) || std::ranges::any_of(saved.masters, is_seen);
}

/// The types whose missing shards may be in an archive by now. Another tool's may change without a sign.
std::set<Type> FindFoldedTypes(const SavedDirectory& saved, const TrackedShards& archives) {
  std::set<Type> types;
  for (const TrackedShard* archive : archives) {
    const auto before = std::ranges::find(saved.shards, archive->file.id, &SavedShard::file);
    if (archive->seal.empty() || before == saved.shards.end() || before->modified_ns != archive->file.modified_ns)
      types.insert(archive->name.type);
  }
  return types;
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

std::optional<LostDirectory> DirectoryRefresher::Close() {
  std::optional<LostDirectory> remains = deletions_.Close(index_);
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

SavedDirectory DirectoryRefresher::Save(const FileId& directory, SavingRoom& room) const {
  using enum SavedShard::SavedAs;
  constexpr std::size_t kNamesKept = 64;
  SavedDirectory saved{.file = directory, .masters = deletions_.RunningMasters()};
  ShardSaver saver(saved);
  const bool copies_all = options_->keep_deleted && (room.is_last || !kept_.empty());
  std::vector<const TrackedShard*> present;
  for (const auto& [file, shard] : index_.shards()) {
    const bool is_kept = shard->deleted && deletions_.is_settled(file) && !seals_.Covers(shard->seal);
    if (is_kept || !shard->troubles.damage.empty() || !shard->troubles.excess.empty()) {
      room.lacks_kept = !saver.AddWhole(*shard, is_kept ? kDeleted : kDamaged, room.for_kept) || room.lacks_kept;
    } else if (copies_all || !IsFixed(shard->state) || present.size() < kNamesKept || shard::IsArchive(shard->name)) {
      present.push_back(shard.get());
    }
  }
  // An exit hook deletes the shards that are in use now.
  std::ranges::stable_partition(present, [](const TrackedShard* shard) { return !shard->dead(); });
  for (const TrackedShard* shard : present) {
    const bool is_copied = copies_all && saver.AddWhole(*shard, kPresent, room.for_present);
    if (!is_copied && (saved.shards.size() < kNamesKept || shard::IsArchive(shard->name)))
      saver.AddName(*shard, kPresent);
  }
  return saved;
}

bool DirectoryRefresher::Resume(const SavedDirectory& saved, Pass& pass) {
  if (!IsSameRun(saved, index_)) return false;
  for (const host::Identity& master : saved.masters) deletions_.NoteMaster(master);
  const std::set<Type> folded = FindFoldedTypes(saved, seals_.archives());
  std::set<std::string> names;
  for (const auto& [file, shard] : index_.shards()) names.insert(shard->file_name);

  for (const SavedShard& old : saved.shards) {
    const auto name = shard::ParseName(old.name);
    TrackedShard* present = index_.Find(old.file);
    if (present != nullptr && old.kind == SavedShard::SavedAs::kDamaged && !present->is_gauge() &&
        present->name == name) {
      Send(*present, ShardEvent::kChanged);
      index_.Replace(*present, Import(old, saved, *present, index_.catalog()), 0);
    }
    if (!options_->keep_deleted || !name || name->mode.live || present != nullptr || pass.task.is_in_tree(old.file))
      continue;
    auto shard = std::make_unique<TrackedShard>();
    shard->file.id = old.file;
    shard->file_name = old.name;
    shard->name = *name;
    shard->deleted = true;
    if (old.writer) shard->held = host::OpenShardOf(*old.writer, old.file);
    if (const auto status = shard->held ? Stat(shard->held) : Error{}; status) {
      if (status->links > 0) continue;
      deletions_.NoteInUse(*shard, *old.writer);
    } else if (old.entries.empty() || (old.kind != SavedShard::SavedAs::kDeleted &&
                                       (folded.contains(name->type) || names.contains(old.name)))) {
      continue;
    }
    snapshot::Entries entries = Import(old, saved, *shard, index_.catalog());
    Adopt(std::move(shard), std::move(entries));
  }
  VisitAll(to_read_, pass);
  return true;
}

}  // namespace multiproc::store
