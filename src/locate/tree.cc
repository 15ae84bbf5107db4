#include "multiproc/locate/tree.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>

#include <fmt/format.h>

#include "multiproc/base/containers.h"
#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"

namespace multiproc::locate {
namespace {

/// Events about the directory were lost, so any of its shards may have changed in any way.
void DoubtAll(Directory& directory) {
  directory.needs_listing = true;
  directory.in_step = false;
  directory.unannounced.clear();
  for (const auto& [name, id] : directory.shards) directory.doubtful.insert(name);
}

bool IsRetired(std::string_view file_name) {
  const auto name = shard::ParseName(file_name);
  return name && shard::ParseRetiredId(name->id);
}

std::optional<std::uint64_t> InodeOf(const Directory& directory, const std::string& name) {
  const auto known = directory.shards.find(name);
  return known == directory.shards.end() ? std::nullopt : std::optional(known->second.inode);
}

}  // namespace

void Tree::Aim(const Layout& layout, const std::string& root, const Limits& limits) {
  directories_.Aim(layout, root, limits.ranks);
  max_shards_ = limits.shards;
  Rescan();
}

void Tree::Drain() {
  inotify_.Drain([this](const Inotify::Event& event) { Handle(event); });
}

bool Tree::ForgetOpens(const FileId& file) {
  const bool opened_before = TouchOf(touches_, file).opened;
  Drain();
  if (const auto touch = touches_.find(file); touch != touches_.end()) {
    touch->second.opened = false;
    if (touch->second == Touch()) touches_.erase(touch);
  }
  return opened_before;
}

bool Tree::HasChanged(const FileId& file) {
  Drain();
  return events_lost_ || TouchOf(touches_, file).changed;
}

void Tree::Doubt(DirectoryId directory, const std::string& name) {
  const auto found = std::ranges::find(directories_.directories(), directory, &Directory::id);
  if (found != directories_.directories().end()) found->doubtful.insert(name);
}

Changes Tree::TakeChanges() {
  for (const auto& [id, touch] : std::exchange(touches_, {})) {
    const auto file = files_.find(id);
    if (file != files_.end() && file->second.home != kNowhere) changes_.touches[file->second.home][id] = touch;
  }
  changes_.directories_changed = directories_.TakeChanged();
  return std::exchange(changes_, {});
}

bool Tree::is_rearranged() const {
  return !changes_.departed.empty() ||
         std::ranges::any_of(changes_.moves, std::bind_front(&Tree::CrossesDirectories, this));
}

bool Tree::CrossesDirectories(const Move& move) const {
  if (move.from != kNowhere) return move.crosses_directories();
  const auto departed = departed_files_.find(move.file.id);
  return departed != departed_files_.end() && departed->second != move.to;
}

void Tree::Rescan() {
  directories_.RequestAudit();
  for (Directory& directory : directories_.directories()) directory.needs_listing = true;
}

void Tree::Handle(const Inotify::Event& event) {
  directories_.Notice(event);
  if ((event.mask & IN_Q_OVERFLOW) != 0) {
    ++overflows_;
    events_lost_ = true;
    for (Directory& directory : directories_.directories()) DoubtAll(directory);
    return;
  }
  Directory* directory = directories_.FindByWatch(event.watch);
  if (directory != nullptr && (event.mask & IN_IGNORED) != 0) Distrust(*directory, "the kernel has removed its watch");
  if (directory == nullptr || !event.name.ends_with(".db")) return;
  std::string name(event.name);
  if ((event.mask & kNameEvents) != 0) {
    const std::optional<FileId> moved = std::exchange(moving_, std::nullopt);
    if (moved && (event.mask & IN_MOVED_TO) != 0) touches_[*moved].moved_out = false;
  }
  if (const auto known = directory->shards.find(name); known != directory->shards.end()) {
    const bool opened = (event.mask & IN_OPEN) != 0;
    const bool is_leaving = (event.mask & IN_MOVED_FROM) != 0;
    if (is_leaving) moving_ = known->second;
    touches_[known->second] |= {.opened = opened,
                                .changed = !opened,
                                .unlinked = (event.mask & IN_DELETE) != 0,
                                .retired = !opened && IsRetired(name),
                                .moved_out = is_leaving,
                                .closed = (event.mask & IN_CLOSE_WRITE) != 0};
  }
  if ((event.mask & kNameEvents) != 0) {
    directory->unannounced.erase(name);
    directory->doubtful.insert(std::move(name));
  }
}

void Tree::Distrust(Directory& directory, std::string lapse) {
  directories_.Distrust(directory, std::move(lapse));
  DoubtAll(directory);
}

// A listing waits for the directory's lock, which a change holds until its event is queued. So after the drain
// that follows a listing, a change that still has no event will never have one.
void Tree::ConcludeAudits() {
  directories_.ConcludeAudit();
  for (Directory& directory : directories_.directories()) {
    if (directory.unannounced.empty()) continue;
    Distrust(directory,
             fmt::format("a listing found that {} had come or gone without an event", *directory.unannounced.begin()));
  }
}

Status Tree::Sync(RankId only, Clock::time_point deadline) {
  if (directories_.Check(only)) {
    Drain();
    if (directories_.TakeSilentChange()) Rescan();
  }
  for (Directory& directory : directories_.directories()) {
    if (!directory.watched()) directory.needs_listing = true;
  }
  if (std::exchange(listing_cut_short_, false)) Rescan();
  do {
    if (std::exchange(over_limit_, false)) Rescan();
    if (!Converge(deadline)) return Error{"shards keep being renamed or removed", Cause::kKeepsChanging};
    RecordMoves();
  } while (over_limit_ && files_.size() < max_shards_);
  events_lost_ = false;
  if (over_limit_ || listing_cut_short_ || files_.size() > max_shards_) {
    return Error{
        fmt::format("there are more than {} shards (limits.shards, which limits.memory may lower)", max_shards_),
        Cause::kTooLarge};
  }
  return {};
}

// Events only say which names to look up, and a lookup sees a later state than its event did. So a shard
// can be gone from one name before we hear of its next. A lookup that misses, like a listing, waits for
// the directory's lock, which a rename holds until its events are queued; one more drain therefore names
// the destination. The tree has converged after a round in which nothing was listed or went missing.
//
// If every drain overflows, every round lists and no event can confirm it. Listings then confirm each other:
// a shard that moves may slip past one, but would have to move at just the wrong moment in all of them.
bool Tree::Converge(Clock::time_point deadline) {
  constexpr int kListingsToConfirm = 2;
  constexpr int kListingsToConfirmLoss = 8;
  for (int round = 0, full_listings = 0;; ++round) {
    lost_track_ = false;
    const std::size_t overflows = overflows_;
    Drain();
    ConcludeAudits();
    if (!Reconcile() && !lost_track_) return true;
    full_listings = overflows_ != overflows && !lost_track_ ? full_listings + 1 : 0;
    if (full_listings > 0) {
      if (full_listings >= (AnyMissing() ? kListingsToConfirmLoss : kListingsToConfirm)) return true;
    } else if (round > 2 && Clock::now() > deadline) {
      return false;
    }
    if (lost_track_ && !std::ranges::all_of(directories_.directories(), &Directory::watched)) Rescan();
  }
}

bool Tree::AnyMissing() const {
  return MissingDirectories() > 0 ||
         std::ranges::any_of(relinked_, [this](const FileId& id) { return files_.at(id).links.empty(); });
}

std::ptrdiff_t Tree::MissingDirectories() const {
  return std::ranges::count(directories_.directories(), false, &Directory::in_layout);
}

/// Returns whether any directory was listed.
bool Tree::Reconcile() {
  bool listed = directories_.stale();
  if (listed) {
    const std::ptrdiff_t missing = MissingDirectories();
    directories_.Locate();
    if (MissingDirectories() > missing) lost_track_ = true;
  }
  for (Directory& directory : directories_.directories()) {
    if (!directory.in_layout || directory.error) continue;
    listed = listed || directory.needs_listing;
    if (directory.needs_listing && directory.in_step && directory.watched()) {
      Audit(directory);
      continue;
    }
    if (directory.needs_listing) List(directory);
    LookUpDoubtful(directory);
  }
  return listed;
}

/// Lists a directory whose events should have told us everything, and notes what they did not.
void Tree::Audit(Directory& directory) {
  LookUpDoubtful(directory);
  const bool still_in_step = directory.in_step && !directory.error;
  List(directory);
  for (const std::string& name : std::exchange(directory.doubtful, {})) {
    const auto before = InodeOf(directory, name);
    LookUp(directory, name);
    if (still_in_step && InodeOf(directory, name) != before) directory.unannounced.insert(name);
  }
}

void Tree::LookUpDoubtful(Directory& directory) {
  if (directory.doubtful.empty()) return;
  for (const std::string& name : std::exchange(directory.doubtful, {})) LookUp(directory, name);
}

void Tree::List(Directory& directory) {
  directory.needs_listing = false;
  directory.in_step = true;
  boost::unordered_flat_set<std::string_view, std::hash<std::string_view>> unchanged;
  std::size_t names = 0;
  const Status listed = ForEachEntry(*directory.fd, [&](DirectoryEntry entry) {
    if (!shard::ParseName(entry.name)) return true;
    const auto known = directory.shards.find(entry.name);
    if (known != directory.shards.end() && known->second.inode == entry.inode) {
      unchanged.insert(known->first);
    } else {
      directory.doubtful.insert(std::move(entry.name));
    }
    return ++names <= max_shards_;
  });
  if (!listed) {
    directories_.Fail(directory, listed.error());
    return;
  }
  if (names > max_shards_) {
    listing_cut_short_ = true;
    directory.in_step = false;
  }
  if (unchanged.size() == directory.shards.size()) return;
  for (const auto& [name, id] : directory.shards) {
    if (!unchanged.contains(name)) directory.doubtful.insert(name);
  }
}

void Tree::LookUp(Directory& directory, const std::string& name) {
  if (!shard::ParseName(name)) return;
  const auto status = stat_(name, directory.fd->get());
  if (!status && status.error().cause != Cause::kNotFound) {
    directory.doubtful.insert(name);
    directories_.Fail(directory, status.error());
    return;
  }
  if (!status) lost_track_ = true;
  const bool is_file = status && S_ISREG(status->mode);
  if (const auto known = directory.shards.find(name); known != directory.shards.end()) {
    if (is_file && known->second == status->id) {
      // It may have been away, where events about it were not ours to see.
      touches_[status->id].changed = true;
      return;
    }
    lost_track_ = true;
    Unlink(directory, name);
  }
  if (!is_file) return;
  if (files_.size() >= max_shards_ && !files_.contains(status->id)) {
    over_limit_ = true;
    directory.in_step = false;
    return;
  }
  File& file = files_[status->id];
  file.status = *status;
  file.links.insert({&directory, name});
  directory.shards.emplace(name, status->id);
  relinked_.insert(status->id);
}

void Tree::Unlink(Directory& directory, const std::string& name) {
  const FileId id = directory.shards.at(name);
  files_.at(id).links.erase({&directory, name});
  relinked_.insert(id);
  directory.shards.erase(name);
  ShrinkIfSparse(directory.shards);
}

void Tree::RecordMoves() {
  for (Directory& directory : directories_.directories()) {
    if (directory.in_layout) continue;
    for (const auto& [name, id] : Directory::FilesByName(directory.shards)) Unlink(directory, name);
  }
  for (const FileId& id : std::exchange(relinked_, {})) {
    File& file = files_.at(id);
    // Of several names, a rank's beats the root's: a move by link and unlink goes that way.
    const auto home = std::ranges::max_element(
        file.links, {}, [](const Link& link) { return std::tie(link.directory->rank, link.name); });
    if (home != file.links.end()) {
      changes_.moves.push_back({file.status, file.home, home->directory->id, home->name});
      file.home = home->directory->id;
    } else {
      if (file.home != kNowhere) {
        changes_.moves.push_back({file.status, file.home, kNowhere, "", TouchOf(touches_, id)});
        departed_files_[id] = file.home;
      }
      files_.erase(id);
    }
  }
  for (const Directory& directory : directories_.directories()) {
    if (!directory.in_layout) changes_.departed.push_back(directory.id);
  }
  directories_.DropDeparted();
  ShrinkIfSparse(files_);
}

}  // namespace multiproc::locate
