#include "multiproc/store/store.h"

#include <algorithm>
#include <cerrno>

#include "multiproc/base/text.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;

/// How long a refresh goes on chasing files that move.
constexpr auto kPatience = 5s;

/// The shard's entries, in terms of another catalog.
Entries Translate(const Shard& shard, Catalog& catalog) {
  Entries moved;
  const Entries& entries = shard.entries;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    Key* key = catalog.Acquire(shard.name.type, entries.keys[i]->raw).key;
    if (key != nullptr) moved.Add(key, entries.offsets[i], entries.values[i], entries.timestamp(i));
  }
  return moved;
}

}  // namespace

void Store::Configure(Options options) {
  const bool reload = options.limits != options_.limits || options.probe_liveness != options_.probe_liveness;
  options_ = std::move(options);
  loader_.SetLimits(options_.limits);
  chooser_.Configure(options_.layout, options_.engine_marker, options_.probe_liveness);
  aimed_at_ = chooser_.choice().path;
  tree_.Aim(options_.layout, aimed_at_, options_.limits.shards);
  for (const auto& [folder, keeper] : keepers_) keeper->Configure(options_.capacity, options_.probe_liveness, reload);
}

Status Store::Refresh(Depth depth, watch::Rank only) {
  Status updated = Update(depth, only);
  SelectDirectories();
  return updated;
}

Status Store::Update(Depth depth, watch::Rank only) {
  const auto deadline = Clock::now() + kPatience;
  FollowRoot();
  // What a refresh learns may move the root, and so may what it then learns of the new one.
  int moves_left = 2;
  for (int attempt = 0;; ++attempt) {
    if (Status synced = Sync(only, std::max(deadline, Clock::now() + 1s)); !synced) return synced;
    bool settled = true;
    for (const auto& [folder, keeper] : keepers_) {
      if (only && folder->rank != only) continue;
      const auto updated = keeper->Update(depth);
      probes_ += keeper->TakeProbeCount();
      if (!updated) return updated.error();
      settled = settled && *updated;
    }
    if (settled) {
      if (depth != Depth::kEvents) TakeCensusIfDue();
      if (moves_left-- == 0 || !FollowRoot()) return {};
    } else if (attempt > 4 && Clock::now() > deadline) {
      return Error{"shards keep being renamed or removed", EAGAIN};
    }
  }
}

/// Returns whether the roots now stand for another directory.
bool Store::FollowRoot() {
  if (!options_.layout.has_choice()) return false;
  const std::string& path = chooser_.Choose(ActivityOf(found_, options_.engine_marker)).path;
  if (path == aimed_at_) return false;
  aimed_at_ = path;
  tree_.Aim(options_.layout, path, options_.limits.shards);
  return true;
}

Status Store::Sync(watch::Rank only, Clock::time_point deadline) {
  const Status synced = tree_.Sync(only, deadline);
  found_.clear();
  for (const watch::Folder& folder : tree_.folder_set().folders()) {
    if (folder.in_layout) found_.push_back(&KeeperOf(folder).directory());
  }
  std::ranges::sort(found_, {}, &Directory::rank);
  return synced ? CheckRoot() : synced;
}

void Store::SelectDirectories() {
  if (std::ranges::adjacent_find(found_, {}, &Directory::rank) == found_.end()) {
    directories_ = found_;
    unused_.clear();
    return;
  }
  const std::vector<Directory*> served = std::exchange(directories_, {});
  unused_.clear();
  for (auto next = found_.begin(); next != found_.end();) {
    const std::span rivals(next, std::ranges::upper_bound(found_, (*next)->rank(), {}, &Directory::rank));
    const auto incumbent = std::ranges::find_first_of(rivals, served);
    directories_.push_back(
        ChooseInUse(rivals, incumbent != rivals.end() ? *incumbent : nullptr, options_.engine_marker));
    std::ranges::remove_copy(rivals, std::back_inserter(unused_), directories_.back());
    next += std::ssize(rivals);
  }
}

Status Store::CheckRoot() const {
  for (const auto& [rank, error] : tree_.folder_set().failures()) {
    if (!rank || IsExhaustion(error)) return Error{"cannot read " + error.message, error.code};
  }
  if (!found_.empty()) return {};
  if (!aimed_at_.empty())
    return Error{Stat(aimed_at_) ? aimed_at_ + " is not a directory" : "there is no directory " + aimed_at_, ENOENT};
  const watch::Layout& layout = options_.layout;
  std::string message = (layout.roots.size() == 1 ? "no directory matches the glob " : "no directory matches any of ") +
                        layout.RootsText();
  if (!root().untrusted.empty()) message += "; passed over for their owner: " + Join(root().untrusted, ", ");
  return Error{message, ENOENT};
}

void Store::TakeCensusIfDue() {
  std::vector<Keeper*> wanting;
  for (const auto& [folder, keeper] : keepers_) {
    if (keeper->WantsCensus()) wanting.push_back(keeper.get());
  }
  const auto start = Clock::now();
  if (wanting.empty() || start < next_census_) return;
  const auto census = liveness::Census::Take();
  for (Keeper* keeper : wanting) keeper->TakeIn(census);
  next_census_ = start + std::max<Clock::duration>(250ms, 5 * (Clock::now() - start));
}

Keeper& Store::KeeperOf(const watch::Folder& folder) {
  std::unique_ptr<Keeper>& keeper = keepers_[&folder];
  if (!keeper) {
    keeper = std::make_unique<Keeper>(folder, tree_, loader_);
    keeper->Configure(options_.capacity, options_.probe_liveness, false);
  }
  return *keeper;
}

void Store::OnPlaced(const FileStatus& status, const watch::Folder& folder, const std::string& name) {
  auto parsed = shard::ParseName(name);
  if (!parsed) return;
  Keeper& keeper = KeeperOf(folder);
  std::unique_ptr<Shard>& shard = shards_[status.id];
  Entries carried;  // They stand in until the file is read again, and for whatever damage has cost.
  if (shard) {
    if (shard->directory == &keeper.directory() && shard->file_name == name) return;
    if (shard->name.type == parsed->type) carried = Translate(*shard, keeper.directory().catalog());
    KeeperOf(shard->directory->folder()).Release(*shard);
    if (shard->name.id != parsed->id) shard->writer = {};
    shard->mapping = {};
  } else {
    shard = std::make_unique<Shard>();
    shard->file = status;
  }
  shard->file_name = name;
  shard->name = std::move(*parsed);
  keeper.Adopt(*shard);
  keeper.directory().Replace(*shard, std::move(carried), 0);
}

void Store::OnRemoved(const FileId& id) {
  const auto found = shards_.find(id);
  if (found == shards_.end()) return;
  KeeperOf(found->second->directory->folder()).Release(*found->second);
  shards_.erase(found);
}

void Store::OnTouched(const FileId& id, watch::Touch touch) {
  const auto found = shards_.find(id);
  if (found != shards_.end()) keepers_.at(&found->second->directory->folder())->Touch(*found->second, touch);
}

void Store::OnDeparted(const watch::Folder& folder) {
  std::erase_if(directories_, [&](const Directory* directory) { return &directory->folder() == &folder; });
  keepers_.erase(&folder);
}

}  // namespace multiproc::store
