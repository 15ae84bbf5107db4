#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "multiproc/locate/directory.h"
#include "multiproc/locate/inotify.h"
#include "multiproc/locate/site_finder.h"

namespace multiproc::locate {

/// Which directories make up the service.
///
/// New ranks are announced by a watch on the directory that holds them. Any part of a path can also be
/// renamed, mounted over or pointed elsewhere without an event, so `Check` compares the paths themselves.
class DirectorySet {
 public:
  explicit DirectorySet(Inotify& inotify) : inotify_(inotify) {}

  /// An empty `root` stands for none.
  void Aim(const Layout& layout, const std::string& root, std::size_t max_ranks);

  /// Turns stale if a path leads elsewhere than it did. With `only`, other ranks' paths are not looked at.
  /// Returns whether the names in some directory have changed, going by its modification time.
  bool Check(RankId only);
  /// Whether one of the directories that `Check` saw change has raised no event. Drain the events first.
  bool TakeSilentChange();
  /// Turns stale if the event bears on the layout.
  void Notice(const Inotify::Event& event);
  /// Turns stale though nothing is known to have changed. What `Locate` then finds is held against the watches.
  void RequestAudit() { audit_ = true; }
  /// Stops trusting the watches if the last audit found a rank that still has no event. Drain the events first.
  void ConcludeAudit();
  /// Stops trusting the directory's watch, which failed to report `lapse`.
  void Distrust(Directory& directory, std::string lapse);
  /// Whether anything that the accessors give may have changed since the last call.
  bool TakeChanged() { return std::exchange(changed_, false); }
  bool stale() const { return stale_ || audit_; }

  /// Finds the directories again. Those not found leave the layout, but stay until `DropDeparted`.
  void Locate();
  void DropDeparted();
  /// Sets the directory aside until the next check.
  void Fail(Directory& directory, const Error& error);

  std::list<Directory>& directories() { return directories_; }
  const std::list<Directory>& directories() const { return directories_; }
  Directory* FindByWatch(int watch);
  /// The sites that exist, or may, but could not be opened.
  const std::map<RankId, Error>& failures() const { return failures_; }
  const std::vector<IgnoredSite>& ignored() const { return ignored_; }
  /// A rank's directory that appeared without an event, if any did.
  const std::string& missed_rank() const { return missed_rank_; }

 private:
  /// Enough of a path's status to see that it leads elsewhere, or that its permissions changed.
  struct ListedFile {
    int error = 0;
    FileId id;
    mode_t mode = 0;
    uid_t owner = 0;
    gid_t group = 0;

    bool operator==(const ListedFile&) const = default;
  };
  struct Checkpoint {
    Site site;
    ListedFile seen;
    std::int64_t modified_ns = 0;
    int watch = -1;
    bool awaits_shards = false;  ///< It is over the limit on ranks only for as long as it is empty.
  };

  static Checkpoint Look(const Site& site);
  void Ignore(std::vector<IgnoredSite> sites);
  std::string FindNewRank(const std::vector<Checkpoint>& before, const std::vector<IgnoredSite>& ignored) const;
  void WatchListing(const std::string& directory, const std::string& pattern);
  void OpenRanks(std::vector<Site> sites);
  /// Returns the directory's status, unless it is not in the layout by this site.
  std::optional<FileStatus> Open(const Site& site);
  void Watch(Directory& directory);
  void ReleaseUnused(const std::vector<int>& watches);

  Inotify& inotify_;
  Layout layout_;
  std::string root_;
  std::size_t max_ranks_ = 0;
  std::list<Directory> directories_;
  boost::unordered_flat_map<int, Directory*> by_watch_;
  std::multimap<int, std::string> listings_;  ///< For each watch, the globs of the names that matter.
  std::vector<Checkpoint> checkpoints_;
  std::map<RankId, Error> failures_;
  std::vector<IgnoredSite> ignored_;
  std::vector<int> modified_;              ///< The watches of the directories that `Check` saw change.
  boost::unordered_flat_set<int> active_;  ///< The watches that have reported a change of names since then.
  std::string unannounced_rank_;
  std::string missed_rank_;
  bool stale_ = true;
  bool audit_ = false;
  bool changed_ = false;
  bool blind_ = false;  ///< Events cannot be relied on, so every check finds it stale.
};

}  // namespace multiproc::locate
