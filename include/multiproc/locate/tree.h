#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/limits.h"
#include "multiproc/locate/changes.h"
#include "multiproc/locate/directory_set.h"

namespace multiproc::locate {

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
  /// A shard that left the tree and came back elsewhere has crossed over too, unless `ForgetLeavers` came between.
  bool is_rearranged() const;
  void ForgetLeavers() { leavers_ = {}; }
  bool has_leavers() const { return !leavers_.empty(); }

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
  boost::unordered_flat_map<FileId, DirectoryId, FileIdHash> leavers_;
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
