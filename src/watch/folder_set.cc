#include "multiproc/watch/folder_set.h"

#include <sys/inotify.h>

#include <algorithm>
#include <filesystem>

#include "multiproc/base/text.h"

namespace multiproc::watch {
namespace {

constexpr std::uint32_t kNameEvents = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;
constexpr std::uint32_t kSelfEvents = IN_DELETE_SELF | IN_MOVE_SELF;
constexpr std::uint32_t kShardEvents = IN_OPEN | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_EXCL_UNLINK;

/// Opens a directory whose entries can be both listed and reached.
Result<UniqueFd> OpenReadable(const std::string& path) {
  auto directory = OpenDirectory(path);
  if (!directory) return directory;
  if (const auto inside = Stat(".", directory->get()); !inside) {
    return Error{path + ": " + DescribeErrno(inside.error().code), inside.error().code};
  }
  return directory;
}

}  // namespace

void FolderSet::Aim(const Layout& layout, const std::string& root) {
  layout_ = layout;
  root_ = root;
  stale_ = true;
}

FolderSet::Sighting FolderSet::Look(const std::string& path) {
  const auto status = Stat(path);
  if (!status) return {.error = status.error().code};
  return {.id = status->id, .mode = status->mode, .owner = status->owner, .group = status->group};
}

void FolderSet::Check(Rank only) {
  stale_ = stale_ || blind_ || std::ranges::any_of(checkpoints_, [&](const Checkpoint& checkpoint) {
             const Rank rank = checkpoint.site.rank;
             return (!only || !rank || rank == only) && Look(checkpoint.site.path) != checkpoint.seen;
           });
}

void FolderSet::Notice(const Inotify::Event& event) {
  if ((event.mask & (kSelfEvents | IN_UNMOUNT | IN_Q_OVERFLOW)) != 0) stale_ = true;
  if ((event.mask & kNameEvents) == 0) return;
  const auto [first, last] = listings_.equal_range(event.watch);
  for (auto listing = first; listing != last; ++listing) {
    if (GlobMatches(listing->second, std::string(event.name))) stale_ = true;
  }
}

void FolderSet::Locate() {
  stale_ = false;
  blind_ = false;
  checkpoints_.clear();
  failures_.clear();
  std::vector<int> old_watches;
  for (const auto& [watch, pattern] : std::exchange(listings_, {})) old_watches.push_back(watch);
  for (Folder& folder : folders_) folder.in_layout = false;

  if (!root_.empty()) {
    // This watch only tells an idle daemon sooner; the root's checkpoint is what scrapes rely on.
    const std::filesystem::path root = root_;
    if (const auto watch = inotify_.Watch(root.parent_path(), kNameEvents)) {
      listings_.emplace(*watch, EscapeGlob(root.filename()));
    }
    const auto watch_listing = [this](const auto& directory, const auto& pattern) { WatchListing(directory, pattern); };
    for (const Site& site : FindSites(layout_, root_, watch_listing)) Settle(site);
  }
  ReleaseUnused(old_watches);
}

void FolderSet::WatchListing(const std::string& directory, const std::string& pattern) {
  checkpoints_.push_back({{std::nullopt, directory}, Look(directory)});
  const auto opened = OpenDirectory(directory);
  if (!opened) {
    // Without the listing, ranks that are still there would seem to have gone.
    if (IsExhaustion(opened.error())) failures_.emplace(std::nullopt, opened.error());
    blind_ = !IsAbsence(opened.error());
    return;
  }
  const auto watch = inotify_.Watch(directory, kNameEvents | kSelfEvents);
  if (watch) listings_.emplace(*watch, pattern);
  blind_ = !watch || IsRemote(*opened);
}

void FolderSet::Settle(const Site& site) {
  const Sighting seen = Look(site.path);
  checkpoints_.push_back({site, seen});
  auto directory = OpenReadable(site.path);
  if (!directory && IsAbsence(directory.error())) return;
  const auto status = directory ? Stat(*directory) : directory.error();

  auto folder = std::ranges::find_if(folders_, [&](const Folder& known) {
    if (status) return known.id == status->id;
    return seen.error == 0 ? known.id == seen.id : known.path == site.path;
  });
  if (folder != folders_.end() && folder->in_layout) return;  // Two paths, one directory: it counts once.
  if (!status) {
    failures_.emplace(site.rank, status.error());
    blind_ = true;
    if (folder == folders_.end()) return;
    folder->error = status.error();
  } else if (folder == folders_.end()) {
    const bool remote = IsRemote(*directory);
    folder = folders_.insert(folder, {.id = status->id, .fd = std::move(*directory), .remote = remote});
  } else if (std::exchange(folder->error, std::nullopt)) {
    folder->needs_listing = true;
  }
  folder->in_layout = true;
  folder->rank = site.rank;
  folder->path = site.path;
  if (folder->watch < 0) Watch(*folder);
}

void FolderSet::Watch(Folder& folder) {
  // Through the descriptor, the watch lands on this very directory even if its path has just changed.
  constexpr std::uint32_t kMask = kNameEvents | kSelfEvents | kShardEvents;
  auto watch = inotify_.Watch("/proc/self/fd/" + std::to_string(folder.fd.get()), kMask);
  if (!watch && IsAbsence(watch.error())) watch = inotify_.Watch(folder.path, kMask);
  folder.watch_failure = watch ? "" : watch.error().message;
  if (!watch) return;
  folder.watch = *watch;
  folder.needs_listing = true;
  by_watch_[*watch] = &folder;
}

void FolderSet::Fail(Folder& folder, const Error& error) {
  blind_ = true;
  if (IsAbsence(error)) return;  // It was removed, which an event or the next check will show.
  folder.error = Error{folder.path + ": " + DescribeErrno(error.code), error.code};
  failures_.emplace(folder.rank, *folder.error);
}

void FolderSet::DropDeparted() {
  std::vector<int> watches;
  folders_.remove_if([&](const Folder& folder) {
    if (!folder.in_layout && by_watch_.erase(folder.watch) > 0) watches.push_back(folder.watch);
    return !folder.in_layout;
  });
  ReleaseUnused(watches);
}

void FolderSet::ReleaseUnused(const std::vector<int>& watches) {
  for (const int watch : watches) {
    if (!by_watch_.contains(watch) && !listings_.contains(watch)) inotify_.Unwatch(watch);
  }
}

Folder* FolderSet::FindByWatch(int watch) {
  const auto found = by_watch_.find(watch);
  return found == by_watch_.end() ? nullptr : found->second;
}

}  // namespace multiproc::watch
