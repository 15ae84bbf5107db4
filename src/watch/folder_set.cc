#include "multiproc/watch/folder_set.h"

#include <sys/inotify.h>

#include <algorithm>
#include <filesystem>
#include <functional>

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
  if (root != root_) missed_rank_.clear();
  layout_ = layout;
  root_ = root;
  stale_ = true;
}

FolderSet::Checkpoint FolderSet::Look(const Site& site) {
  const auto status = Stat(site.path);
  if (!status) return {site, {.error = status.error().code}};
  return {site,
          {.id = status->id, .mode = status->mode, .owner = status->owner, .group = status->group},
          status->modified_ns};
}

bool FolderSet::Check(Rank only) {
  modified_.clear();
  stale_ = stale_ || blind_;
  for (Checkpoint& checkpoint : checkpoints_) {
    const Rank rank = checkpoint.site.rank;
    if (stale_ || (only && rank && rank != only)) continue;
    const Checkpoint now = Look(checkpoint.site);
    stale_ = now.seen != checkpoint.seen;
    if (now.modified_ns != checkpoint.modified_ns && checkpoint.watch >= 0) modified_.push_back(checkpoint.watch);
    checkpoint.modified_ns = now.modified_ns;
  }
  return !modified_.empty();
}

bool FolderSet::TakeSilentChange() {
  const bool silent = !std::ranges::all_of(modified_, [this](int watch) { return active_.contains(watch); });
  for (const int watch : std::exchange(modified_, {})) active_.erase(watch);
  return silent;
}

void FolderSet::Notice(const Inotify::Event& event) {
  if ((event.mask & (kSelfEvents | IN_UNMOUNT | IN_Q_OVERFLOW)) != 0) stale_ = true;
  if ((event.mask & kNameEvents) != 0) active_.insert(event.watch);
  if ((event.mask & (kNameEvents | IN_ATTRIB)) == 0) return;
  const auto [first, last] = listings_.equal_range(event.watch);
  for (auto listing = first; listing != last; ++listing) {
    if (GlobMatches(listing->second, std::string(event.name))) stale_ = true;
  }
}

void FolderSet::ConcludeAudit() {
  if (!stale_ && !unannounced_rank_.empty()) {
    missed_rank_ = unannounced_rank_;
    blind_ = true;
  }
  unannounced_rank_.clear();
}

void FolderSet::Distrust(Folder& folder, std::string lapse) {
  folder.watch_lapse = std::move(lapse);
  stale_ = true;
}

void FolderSet::Locate() {
  const bool expects_no_news = !stale_ && !blind_;
  stale_ = false;
  audit_ = false;
  blind_ = !missed_rank_.empty();
  failures_.clear();
  active_.clear();
  const std::vector<Checkpoint> old_checkpoints = std::exchange(checkpoints_, {});
  const std::vector<IgnoredSite> old_ignored = std::exchange(ignored_, {});
  std::vector<int> old_watches;
  for (const auto& [watch, pattern] : std::exchange(listings_, {})) old_watches.push_back(watch);
  for (Folder& folder : folders_) folder.in_layout = false;

  if (!root_.empty()) {
    // This watch only tells an idle daemon sooner; the root's checkpoint is what scrapes rely on.
    const std::filesystem::path root = root_;
    if (const auto watch = inotify_.Watch(root.parent_path(), kNameEvents)) {
      listings_.emplace(*watch, EscapeGlob(root.filename()));
    }
    // The root's checkpoint comes before the listings, so that it shows a root that was replaced during them.
    Open({std::nullopt, root_});
    Sites sites = SiteFinder(layout_, std::bind_front(&FolderSet::WatchListing, this)).Find(root_);
    for (const Site& site : sites.ranks) Open(site);
    std::ranges::copy_if(sites.ignored, std::back_inserter(ignored_),
                         [this](const IgnoredSite& one) { return !IsServed(one.site); });
  }
  ReleaseUnused(old_watches);
  if (expects_no_news) unannounced_rank_ = FindNewRank(old_checkpoints, old_ignored);
}

/// Whether the layout reaches the site's directory by some other path.
bool FolderSet::IsServed(const Site& site) const {
  const auto status = StatLink(site.path);
  return std::ranges::any_of(folders_, [&](const Folder& folder) {
    return folder.in_layout && (folder.path == site.path || (status && folder.id == OpenDirectoryId(status->id)));
  });
}

/// A rank's path that was not there before. None if the root was replaced meanwhile, which raises no event.
std::string FolderSet::FindNewRank(const std::vector<Checkpoint>& before,
                                   const std::vector<IgnoredSite>& ignored) const {
  std::set<std::string_view> known;
  for (const IgnoredSite& one : ignored) known.insert(one.site.path);
  for (const Checkpoint& old : before) {
    if (!old.site.rank && Look(old.site).seen != old.seen) return "";
    known.insert(old.site.path);
  }
  const auto found = std::ranges::find_if(
      checkpoints_, [&](const Checkpoint& now) { return now.site.rank && !known.contains(now.site.path); });
  return found == checkpoints_.end() ? "" : found->site.path;
}

void FolderSet::WatchListing(const std::string& directory, const std::string& pattern) {
  // The root has its checkpoint already.
  const bool is_root = directory == root_ + '/';
  if (!is_root) checkpoints_.push_back(Look({std::nullopt, directory}));
  const auto opened = OpenDirectory(directory);
  // A sibling that is given to the root's owner raises IN_ATTRIB.
  const auto watch = opened ? inotify_.Watch(directory, kNameEvents | kSelfEvents | IN_ATTRIB) : opened.error();
  if (watch) listings_.emplace(*watch, pattern);
  if (watch && !is_root) checkpoints_.back().watch = *watch;
  if (opened) {
    blind_ = blind_ || !watch || IsRemote(*opened);
    return;
  }
  // Without the listing, ranks that are still there would seem to have gone.
  if (IsExhaustion(opened.error())) failures_.emplace(std::nullopt, opened.error());
  blind_ = blind_ || !IsAbsence(opened.error());
}

void FolderSet::Open(const Site& site) {
  Checkpoint& checkpoint = checkpoints_.emplace_back(Look(site));
  const Sighting& seen = checkpoint.seen;
  auto directory = OpenReadable(site.path);
  if (!directory && IsAbsence(directory.error())) return;
  const auto status = directory ? Stat(*directory) : directory.error();

  auto folder = std::ranges::find_if(folders_, [&](const Folder& known) {
    if (status) return known.id == OpenDirectoryId(status->id);
    return seen.error == 0 ? known.id == OpenDirectoryId(seen.id) : known.path == site.path;
  });
  if (folder != folders_.end() && folder->in_layout) return;  // Two paths, one directory: it counts once.
  if (!status) {
    failures_.emplace(site.rank, status.error());
    blind_ = true;
    if (folder == folders_.end()) return;
    folder->error = status.error();
  } else if (folder == folders_.end()) {
    folder = folders_.insert(
        folder, {.id = OpenDirectoryId(status->id), .remote = IsRemote(*directory), .layered = IsLayered(*directory)});
    folder->fd = std::move(*directory);
  } else if (std::exchange(folder->error, std::nullopt)) {
    folder->needs_listing = true;
    folder->in_step = false;
  }
  folder->in_layout = true;
  folder->rank = site.rank;
  folder->path = site.path;
  if (folder->watch < 0) Watch(*folder);
  checkpoint.watch = folder->watch;
  // The root's watch is also the one that announces the ranks in it.
  blind_ = blind_ || (!site.rank && !folder->watch_lapse.empty());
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
  folder.in_step = false;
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
