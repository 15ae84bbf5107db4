// The part of DirectoryRefresher that carries totals over a restart of the daemon.

#include <algorithm>
#include <ranges>

#include "multiproc/shard/archive.h"
#include "multiproc/store/directory_refresher.h"
#include "multiproc/store/entry_collector.h"

namespace multiproc::store {
namespace {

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

SavedDirectory DirectoryRefresher::Save(const FileId& directory, SavingRoom& room) const {
  using enum SavedShard::SavedAs;
  constexpr std::size_t kWitnesses = 64;
  SavedDirectory saved{.file = directory, .masters = deletions_.RunningMasters()};
  ShardSaver saver(saved);
  const bool copies_all = options_->keep_deleted && (room.is_last || !kept_.empty());
  std::vector<const TrackedShard*> present;
  for (const auto& [file, shard] : index_.shards()) {
    const bool is_kept = shard->deleted && deletions_.is_settled(file) && !seals_.Covers(shard->seal);
    if (is_kept || !shard->troubles.damage.empty() || !shard->troubles.excess.empty()) {
      room.lacks_kept = !saver.AddWhole(*shard, is_kept ? kDeleted : kDamaged, room.for_kept) || room.lacks_kept;
    } else if (copies_all || !IsFixed(shard->state) || present.size() < kWitnesses || shard::IsArchive(shard->name)) {
      present.push_back(shard.get());
    }
  }
  // An exit hook deletes the shards that are in use now.
  std::ranges::stable_partition(present, [](const TrackedShard* shard) { return !shard->dead(); });
  for (const TrackedShard* shard : present) {
    const bool is_copied = copies_all && saver.AddWhole(*shard, kPresent, room.for_present);
    if (!is_copied && (saved.shards.size() < kWitnesses || shard::IsArchive(shard->name)))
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
