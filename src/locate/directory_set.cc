#include <sys/file.h>
#include <sys/inotify.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "multiproc/base/text.h"
#include "multiproc/locate/tree.h"
#include "multiproc/shard/format.h"

namespace multiproc::locate {
namespace {

constexpr std::uint32_t kSelfEvents = IN_DELETE_SELF | IN_MOVE_SELF;
constexpr std::uint32_t kShardEvents = IN_OPEN | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_EXCL_UNLINK;

bool HasShards(const Site& site) {
  const auto directory = OpenTrusted(site.path, site.owners);
  bool found = false;
  const auto look = [&](const DirectoryEntry& entry) {
    found = shard::ParseName(entry.name).has_value();
    return !found;
  };
  return directory && ForEachEntry(*directory, look) && found;
}

}  // namespace

void DirectorySet::Aim(const Layout& layout, const std::string& root, std::size_t max_ranks) {
  if (root != root_) missed_rank_.clear();
  layout_ = layout;
  root_ = root;
  max_ranks_ = max_ranks;
  stale_ = true;
}

DirectorySet::Checkpoint DirectorySet::Look(const Site& site) {
  const auto status = Stat(site.path);
  if (!status) return {site, {.error = status.error().error_number}};
  return {site,
          {.id = status->id, .mode = status->mode, .owner = status->owner, .group = status->group},
          status->modified_ns};
}

bool DirectorySet::Check(RankId only) {
  modified_.clear();
  stale_ = stale_ || blind_;
  for (Checkpoint& checkpoint : checkpoints_) {
    const RankId rank = checkpoint.site.rank;
    if (stale_ || (only && rank && rank != only)) continue;
    const Checkpoint now = Look(checkpoint.site);
    stale_ = now.seen != checkpoint.seen || (checkpoint.awaits_shards && now.modified_ns != checkpoint.modified_ns);
    if (now.modified_ns != checkpoint.modified_ns && checkpoint.watch >= 0) modified_.push_back(checkpoint.watch);
    checkpoint.modified_ns = now.modified_ns;
  }
  return !modified_.empty();
}

bool DirectorySet::TakeSilentChange() {
  const bool silent = !std::ranges::all_of(modified_, [this](int watch) { return active_.contains(watch); });
  for (const int watch : std::exchange(modified_, {})) active_.erase(watch);
  return silent;
}

void DirectorySet::Notice(const Inotify::Event& event) {
  if ((event.mask & (kSelfEvents | IN_UNMOUNT | IN_Q_OVERFLOW)) != 0) stale_ = true;
  if ((event.mask & kNameEvents) != 0) active_.insert(event.watch);
  if ((event.mask & (kNameEvents | IN_ATTRIB)) == 0) return;
  const auto [first, last] = listings_.equal_range(event.watch);
  for (auto listing = first; listing != last; ++listing) {
    if (GlobMatches(listing->second, std::string(event.name))) stale_ = true;
  }
}

void DirectorySet::ConcludeAudit() {
  if (!stale_ && !unannounced_rank_.empty()) {
    missed_rank_ = unannounced_rank_;
    changed_ = true;
    blind_ = true;
  }
  unannounced_rank_.clear();
}

void DirectorySet::Distrust(Directory& directory, std::string lapse) {
  directory.watch_lapse = std::move(lapse);
  changed_ = true;
  stale_ = true;
}

void DirectorySet::Locate() {
  const bool expects_no_news = !stale_ && !blind_;
  stale_ = false;
  audit_ = false;
  changed_ = true;
  blind_ = !missed_rank_.empty();
  failures_.clear();
  active_.clear();
  const std::vector<Checkpoint> old_checkpoints = std::exchange(checkpoints_, {});
  const std::vector<IgnoredSite> old_ignored = std::exchange(ignored_, {});
  std::vector<int> old_watches;
  for (const auto& [watch, pattern] : std::exchange(listings_, {})) old_watches.push_back(watch);
  for (Directory& directory : directories_) directory.in_layout = false;

  if (!root_.empty()) {
    // This watch only tells an idle daemon sooner; the root's checkpoint is what scrapes rely on.
    const std::filesystem::path root = root_;
    if (const auto watch = inotify_.Watch(root.parent_path(), kNameEvents)) {
      listings_.emplace(*watch, EscapeGlob(root.filename()));
    }
    // The root's checkpoint comes before the listings, so that it shows a root that was replaced during them.
    const auto status = Open({std::nullopt, root_, OwnersOfRoot(layout_, root_)});
    Sites sites = SiteFinder(layout_, std::bind_front(&DirectorySet::WatchListing, this)).Find(root_, status);
    OpenRanks(std::move(sites.ranks));
    Ignore(std::move(sites.ignored));
  }
  ReleaseUnused(old_watches);
  if (expects_no_news) unannounced_rank_ = FindNewRank(old_checkpoints, old_ignored);
}

/// Notes the sites that the layout does not reach, by the same path or by another.
void DirectorySet::Ignore(std::vector<IgnoredSite> sites) {
  std::set<std::string_view> paths;
  for (const Checkpoint& checkpoint : checkpoints_) paths.insert(checkpoint.site.path);
  std::set<FileId> served;
  for (const Directory& directory : directories_) {
    if (directory.in_layout) served.insert(directory.file);
  }
  for (IgnoredSite& one : sites) {
    const auto status = StatLink(one.site.path);
    if (!paths.contains(one.site.path) && !(status && served.contains(OpenDirectoryId(status->id))))
      ignored_.push_back(std::move(one));
  }
}

/// A rank's path that was not there before. None if the root was replaced meanwhile, which raises no event.
std::string DirectorySet::FindNewRank(const std::vector<Checkpoint>& before,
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

void DirectorySet::WatchListing(const std::string& directory, const std::string& pattern) {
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
  if (opened.error().cause == Cause::kExhausted) failures_.emplace(std::nullopt, opened.error());
  blind_ = blind_ || opened.error().cause != Cause::kNotFound;
}

/// Each takes a descriptor and a watch. Where there are too many, those that are expected or have shards come first.
void DirectorySet::OpenRanks(std::vector<Site> sites) {
  const auto is_expected = [this](const Site& site) { return site.rank && layout_.expected.contains(*site.rank); };
  if (sites.size() > max_ranks_) {
    const auto others = std::ranges::stable_partition(sites, is_expected);
    std::ranges::stable_partition(others, HasShards);
  }
  std::size_t opened = 0;
  for (Site& site : sites) {
    if (opened < max_ranks_ || is_expected(site)) {
      opened += Open(site) ? 1 : 0;
      continue;
    }
    checkpoints_.emplace_back(Look(site)).awaits_shards = true;
    ignored_.push_back({std::move(site), IgnoredSite::IgnoredFor::kOverLimit});
  }
}

std::optional<FileStatus> DirectorySet::Open(const Site& site) {
  Checkpoint& checkpoint = checkpoints_.emplace_back(Look(site));
  const ListedFile& seen = checkpoint.seen;
  auto opened = OpenTrusted(site.path, site.owners);
  if (!opened && opened.error().cause == Cause::kNotFound) return std::nullopt;
  if (!opened && opened.error().cause == Cause::kUntrusted) {
    if (site.rank) ignored_.push_back({site, IgnoredSite::IgnoredFor::kUntrusted, opened.error().message});
    if (!site.rank) failures_.emplace(site.rank, opened.error());
    blind_ = blind_ || !site.rank;
    return std::nullopt;
  }
  const auto status = opened ? Stat(*opened) : opened.error();

  auto directory = std::ranges::find_if(directories_, [&](const Directory& known) {
    if (status) return known.file == OpenDirectoryId(status->id);
    return seen.error == 0 ? known.file == OpenDirectoryId(seen.id) : known.path == site.path;
  });
  if (directory != directories_.end() && directory->in_layout) return std::nullopt;  // Two paths count once.
  if (!status) {
    failures_.emplace(site.rank, status.error());
    blind_ = true;
    if (directory == directories_.end()) return std::nullopt;
    directory->error = status.error();
  } else if (directory == directories_.end()) {
    directory = directories_.emplace(directory);
    directory->file = OpenDirectoryId(status->id);
    directory->remote = IsRemote(*opened);
    directory->layered = IsLayered(*opened);
    directory->fd = std::make_shared<const UniqueFd>(std::move(*opened));
  } else if (std::exchange(directory->error, std::nullopt)) {
    directory->needs_listing = true;
    directory->in_step = false;
  }
  // systemd-tmpfiles spares a directory that is locked. Neither the writers' mappings nor ours move a file's times.
  if (!directory->remote) ::flock(directory->fd->get(), LOCK_SH | LOCK_NB);
  directory->in_layout = true;
  directory->rank = site.rank;
  directory->path = site.path;
  if (directory->watch < 0) Watch(*directory);
  checkpoint.watch = directory->watch;
  // The root's watch is also the one that announces the ranks in it.
  blind_ = blind_ || (!site.rank && !directory->watch_lapse.empty());
  // A root that cannot be read for the moment keeps its ranks.
  return status ? *status : FileStatus{.id = seen.id, .owner = seen.owner, .mode = seen.mode};
}

void DirectorySet::Watch(Directory& directory) {
  // Through the descriptor, the watch lands on this very directory even if its path has just changed.
  constexpr std::uint32_t kMask = kNameEvents | kSelfEvents | kShardEvents;
  auto watch = inotify_.Watch(PathTo(*directory.fd), kMask);
  if (!watch && watch.error().cause == Cause::kNotFound) watch = inotify_.Watch(directory.path, kMask);
  directory.watch_failure = watch ? "" : watch.error().message;
  if (!watch) return;
  directory.watch = *watch;
  directory.needs_listing = true;
  directory.in_step = false;
  by_watch_[*watch] = &directory;
}

void DirectorySet::Fail(Directory& directory, const Error& error) {
  changed_ = true;
  blind_ = true;
  if (error.cause == Cause::kNotFound) return;  // It was removed, which an event or the next check will show.
  directory.error = error.About(directory.path);
  failures_.emplace(directory.rank, *directory.error);
}

void DirectorySet::DropDeparted() {
  std::vector<int> watches;
  directories_.remove_if([&](const Directory& directory) {
    if (!directory.in_layout && by_watch_.erase(directory.watch) > 0) watches.push_back(directory.watch);
    return !directory.in_layout;
  });
  ReleaseUnused(watches);
}

void DirectorySet::ReleaseUnused(const std::vector<int>& watches) {
  for (const int watch : watches) {
    if (!by_watch_.contains(watch) && !listings_.contains(watch)) inotify_.Unwatch(watch);
  }
}

Directory* DirectorySet::FindByWatch(int watch) {
  const auto found = by_watch_.find(watch);
  return found == by_watch_.end() ? nullptr : found->second;
}

}  // namespace multiproc::locate
