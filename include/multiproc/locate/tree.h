#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/limits.h"
#include "multiproc/locate/directory.h"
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

/// Keeps track of which shards exist, and where. A shard is its inode, so it is reported once however
/// many names it has and however it moves. It calls nobody: what it learns waits in `TakeChanges`.
class Tree {
 public:
  /// Gives the status of a name in a directory. A test can put its own in, to act in the middle of a `Sync`.
  using StatFunction = std::function<Result<FileStatus>(const std::string& name, int directory)>;

  explicit Tree(StatFunction stat = StatLink) : stat_(std::move(stat)) {}

  void Aim(const Layout& layout, const std::string& root, const Limits& limits);

  /// Brings the changes up to a state of the tree no older than the call. With `only`, other ranks' paths are not
  /// checked. Fails if files are still moving at `deadline` or there are too many.
  Status Sync(RankId only, Clock::time_point deadline);
  /// All that the calls to `Sync` have found since the last call to this.
  Changes TakeChanges();
  /// Whether those changes concern more than one directory at a time: a shard has crossed over, or one has departed.
  /// A shard that left the tree and came back elsewhere has crossed over too, unless `ForgetDepartedFiles` came
  /// between.
  bool is_rearranged() const;
  void ForgetDepartedFiles() { departed_files_ = {}; }
  bool has_departed_files() const { return !departed_files_.empty(); }

  /// Forgets the opens of a file that the caller has just opened. Returns whether any had been heard of before.
  bool ForgetOpens(const FileId& file);
  /// Whether the file may have changed since the last `TakeChanges`, as of now.
  bool HasChanged(const FileId& file);
  /// Makes the next `Sync` look `name` up again.
  void Doubt(DirectoryId directory, const std::string& name);
  /// Makes the next `Sync` list every directory. A watch that turns out to have missed a change is not trusted again.
  void Rescan();

  bool Has(const FileId& file) const { return files_.contains(file); }
  const DirectorySet& directory_set() const { return directories_; }
  int event_fd() const { return inotify_.fd(); }
  std::size_t overflows() const { return overflows_; }

 private:
  struct Link {
    const Directory* directory;
    std::string name;

    auto operator<=>(const Link&) const = default;
  };
  struct File {
    FileStatus status;
    std::set<Link> links;
    DirectoryId home = kNowhere;  ///< Where its last move took it.
  };

  void Drain();
  void Handle(const Inotify::Event& event);
  void ConcludeAudits();
  void Distrust(Directory& directory, std::string lapse);
  bool Converge(Clock::time_point deadline);
  bool AnyMissing() const;
  std::ptrdiff_t MissingDirectories() const;
  bool Reconcile();
  void List(Directory& directory);
  void Audit(Directory& directory);
  void LookUpDoubtful(Directory& directory);
  void LookUp(Directory& directory, const std::string& name);
  void Unlink(Directory& directory, const std::string& name);
  void RecordMoves();
  bool CrossesDirectories(const Move& move) const;

  StatFunction stat_;
  Inotify inotify_;
  DirectorySet directories_{inotify_};
  boost::unordered_flat_map<FileId, File, FileIdHash> files_;
  /// The files whose names have changed since their last move.
  boost::unordered_flat_set<FileId, FileIdHash> relinked_;
  /// The files that have left the tree, and their last homes.
  boost::unordered_flat_map<FileId, DirectoryId, FileIdHash> departed_files_;
  Touches touches_;
  std::optional<FileId> moving_;  ///< The shard that the last event about a name took that name from.
  Changes changes_;
  std::size_t max_shards_ = 0;
  bool over_limit_ = false;
  bool listing_cut_short_ = false;  ///< One directory alone has too many names.
  bool lost_track_ = false;         ///< In this round, a shard or a directory was not where it had been.
  bool events_lost_ = false;        ///< Since the last `Sync`.
  std::size_t overflows_ = 0;
};

}  // namespace multiproc::locate
