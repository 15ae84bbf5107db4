#include "multiproc/watch/tree.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include <fmt/format.h>

#include "multiproc/shard/name.h"

namespace multiproc::watch {
namespace {

constexpr std::uint32_t kChangesName = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;

/// Events about the folder were lost, so any of its shards may have changed in any way.
void DoubtAll(Folder& folder) {
  folder.needs_listing = true;
  folder.in_step = false;
  folder.unannounced.clear();
  for (const auto& [name, id] : folder.shards) folder.doubtful.insert(name);
}

std::optional<std::uint64_t> InodeOf(const Folder& folder, const std::string& name) {
  const auto known = folder.shards.find(name);
  return known == folder.shards.end() ? std::nullopt : std::optional(known->second.inode);
}

}  // namespace

void Tree::Aim(const Layout& layout, const std::string& root, std::size_t max_shards) {
  folders_.Aim(layout, root);
  max_shards_ = max_shards;
  Rescan();
}

void Tree::Drain() {
  inotify_.Drain([this](const Inotify::Event& event) { Handle(event); });
}

void Tree::Doubt(const Folder& folder, const std::string& name) {
  std::ranges::find(folders_.folders(), folder.id, &Folder::id)->doubtful.insert(name);
}

void Tree::Rescan() {
  folders_.RequestAudit();
  for (Folder& folder : folders_.folders()) folder.needs_listing = true;
}

void Tree::Handle(const Inotify::Event& event) {
  folders_.Notice(event);
  if ((event.mask & IN_Q_OVERFLOW) != 0) {
    ++overflows_;
    for (Folder& folder : folders_.folders()) DoubtAll(folder);
    return;
  }
  Folder* folder = folders_.FindByWatch(event.watch);
  if (folder != nullptr && (event.mask & IN_IGNORED) != 0) Distrust(*folder, "the kernel has removed its watch");
  if (folder == nullptr || !event.name.ends_with(".db")) return;
  std::string name(event.name);
  if (const auto known = folder->shards.find(name); known != folder->shards.end()) {
    Touch touch = Touch::kChanged;
    if ((event.mask & IN_OPEN) != 0) touch = Touch::kOpened;
    if ((event.mask & IN_DELETE) != 0) touch = Touch::kReplaced;
    observer_.OnTouched(known->second, touch);
  }
  if ((event.mask & kChangesName) != 0) {
    folder->unannounced.erase(name);
    folder->doubtful.insert(std::move(name));
  }
}

void Tree::Distrust(Folder& folder, std::string lapse) {
  folders_.Distrust(folder, std::move(lapse));
  DoubtAll(folder);
}

// A listing waits for the directory's lock, which a change holds until its event is queued. So after the drain
// that follows a listing, a change that still has no event will never have one.
void Tree::ConcludeAudits() {
  folders_.ConcludeAudit();
  for (Folder& folder : folders_.folders()) {
    if (folder.unannounced.empty()) continue;
    Distrust(folder,
             fmt::format("a listing found that {} had come or gone without an event", *folder.unannounced.begin()));
  }
}

Status Tree::Sync(Rank only, Clock::time_point deadline) {
  if (folders_.Check(only)) {
    Drain();
    if (folders_.TakeSilentChange()) Rescan();
  }
  for (Folder& folder : folders_.folders()) {
    if (!folder.watched()) folder.needs_listing = true;
  }
  do {
    if (std::exchange(over_limit_, false)) Rescan();
    if (!Settle(deadline)) return Error{"shards keep being renamed or removed", EAGAIN};
    Publish();
  } while (over_limit_ && files_.size() < max_shards_);
  if (over_limit_ || files_.size() > max_shards_) {
    return Error{fmt::format("there are more than {} shards (limits.shards)", max_shards_), E2BIG};
  }
  return {};
}

// Events only say which names to look up, and a lookup sees a later state than its event did. So a shard
// can be gone from one name before we hear of its next. A lookup that misses, like a listing, waits for
// the directory's lock, which a rename holds until its events are queued; one more drain therefore names
// the destination. The tree has settled after a round in which nothing was listed or went missing.
//
// If every drain overflows, every round lists and no event can confirm it. Listings then confirm each other:
// a shard that moves may slip past one, but would have to move at just the wrong moment in all of them.
bool Tree::Settle(Clock::time_point deadline) {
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
    if (lost_track_ && !std::ranges::all_of(folders_.folders(), &Folder::watched)) Rescan();
  }
}

bool Tree::AnyMissing() const {
  return MissingFolders() > 0 ||
         std::ranges::any_of(unpublished_, [this](const FileId& id) { return files_.at(id).links.empty(); });
}

std::ptrdiff_t Tree::MissingFolders() const {
  return std::ranges::count(folders_.folders(), false, &Folder::in_layout);
}

/// Returns whether any directory was listed.
bool Tree::Reconcile() {
  bool listed = folders_.stale();
  if (listed) {
    const std::ptrdiff_t missing = MissingFolders();
    folders_.Locate();
    if (MissingFolders() > missing) lost_track_ = true;
  }
  for (Folder& folder : folders_.folders()) {
    if (!folder.in_layout || folder.error) continue;
    listed = listed || folder.needs_listing;
    if (folder.needs_listing && folder.in_step && folder.watched()) {
      Audit(folder);
      continue;
    }
    if (folder.needs_listing) List(folder);
    LookUpDoubtful(folder);
  }
  return listed;
}

/// Lists a folder whose events should have told us everything, and notes what they did not.
void Tree::Audit(Folder& folder) {
  LookUpDoubtful(folder);
  const bool still_in_step = folder.in_step && !folder.error;
  List(folder);
  for (const std::string& name : std::exchange(folder.doubtful, {})) {
    const auto before = InodeOf(folder, name);
    LookUp(folder, name);
    if (still_in_step && InodeOf(folder, name) != before) folder.unannounced.insert(name);
  }
}

void Tree::LookUpDoubtful(Folder& folder) {
  if (folder.doubtful.empty()) return;
  for (const std::string& name : std::exchange(folder.doubtful, {})) LookUp(folder, name);
}

void Tree::List(Folder& folder) {
  folder.needs_listing = false;
  folder.in_step = true;
  auto entries = ListDirectory(folder.fd);
  if (!entries) {
    folders_.Fail(folder, entries.error());
    return;
  }
  boost::unordered_flat_set<std::string_view, std::hash<std::string_view>> unchanged;
  for (const auto& [name, inode] : *entries) {
    const auto known = folder.shards.find(name);
    if (known != folder.shards.end() && known->second.inode == inode) {
      unchanged.insert(name);
    } else if (name.ends_with(".db")) {
      folder.doubtful.insert(name);
    }
  }
  if (unchanged.size() == folder.shards.size()) return;
  for (const auto& [name, id] : folder.shards) {
    if (!unchanged.contains(name)) folder.doubtful.insert(name);
  }
}

void Tree::LookUp(Folder& folder, const std::string& name) {
  if (!shard::ParseName(name)) return;
  const auto status = StatLink(name, folder.fd.get());
  if (!status && !IsAbsence(status.error())) {
    folder.doubtful.insert(name);
    folders_.Fail(folder, status.error());
    return;
  }
  if (!status) lost_track_ = true;
  const bool is_file = status && S_ISREG(status->mode);
  if (const auto known = folder.shards.find(name); known != folder.shards.end()) {
    if (is_file && known->second == status->id) {
      // It may have been away, where events about it were not ours to see.
      observer_.OnTouched(status->id, Touch::kChanged);
      return;
    }
    lost_track_ = true;
    Unlink(folder, name);
  }
  if (!is_file) return;
  if (files_.size() >= max_shards_ && !files_.contains(status->id)) {
    over_limit_ = true;
    folder.in_step = false;
    return;
  }
  File& file = files_[status->id];
  file.status = *status;
  file.links.push_back({&folder, name});
  folder.shards.emplace(name, status->id);
  unpublished_.insert(status->id);
}

void Tree::Unlink(Folder& folder, const std::string& name) {
  const FileId id = folder.shards.at(name);
  std::erase(files_.at(id).links, Link{&folder, name});
  unpublished_.insert(id);
  folder.shards.erase(name);
}

void Tree::Publish() {
  for (Folder& folder : folders_.folders()) {
    if (folder.in_layout) continue;
    for (const auto& [name, id] : Folder::Names(folder.shards)) Unlink(folder, name);
  }
  for (const FileId& id : std::exchange(unpublished_, {})) {
    const File& file = files_.at(id);
    // Of several names, a rank's beats the root's: a move by link and unlink goes that way.
    const auto home = std::ranges::max_element(file.links, {},
                                               [](const Link& link) { return std::tie(link.folder->rank, link.name); });
    if (home != file.links.end()) {
      observer_.OnPlaced(file.status, *home->folder, home->name);
    } else {
      files_.erase(id);
      observer_.OnRemoved(id);
    }
  }
  for (const Folder& folder : folders_.folders()) {
    if (!folder.in_layout) observer_.OnDeparted(folder);
  }
  folders_.DropDeparted();
}

}  // namespace multiproc::watch
