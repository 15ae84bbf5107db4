#pragma once

#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/watch/folder_set.h"

namespace multiproc::watch {

enum class Touch {
  kOpened,    ///< By anyone, for reading or for writing.
  kChanged,   ///< Written, resized or closed by a writer; or events about it may have been lost.
  kReplaced,  ///< Unlinked, so a file that has its identity now is a new one.
};

/// Keeps track of which shards exist, and where. A shard is its inode, so it is reported once however
/// many names it has and however it moves.
class Tree {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    /// A shard is new, or may have moved. Called only from `Sync`.
    virtual void OnPlaced(const FileStatus& status, const Folder& folder, const std::string& name) = 0;
    /// Called only from `Sync`.
    virtual void OnRemoved(const FileId& id) = 0;
    /// Called from `Sync` and `Drain`, perhaps for a shard not yet placed.
    virtual void OnTouched(const FileId& id, Touch touch) = 0;
    /// The folder is about to be destroyed; its shards have been removed or placed elsewhere.
    virtual void OnDeparted(const Folder& folder) = 0;
  };

  explicit Tree(Observer& observer) : observer_(observer) {}

  void Aim(const Layout& layout, const std::string& root, std::size_t max_shards);

  /// Brings the observer up to date with a state of the tree no older than the call.
  /// Fails if files are still moving at `deadline` or there are too many.
  Status Sync(Rank only, Clock::time_point deadline);

  /// Takes in the queued events without acting on them.
  void Drain();
  /// Makes the next `Sync` look `name` up again.
  void Doubt(const Folder& folder, const std::string& name);
  /// Makes the next `Sync` list every directory. A watch that turns out to have missed a change is not trusted again.
  void Rescan();

  const FolderSet& folder_set() const { return folders_; }
  int event_fd() const { return inotify_.fd(); }
  std::size_t overflows() const { return overflows_; }

 private:
  struct Link {
    const Folder* folder;
    std::string name;

    bool operator==(const Link&) const = default;
  };
  struct File {
    FileStatus status;
    std::vector<Link> links;
  };

  void Handle(const Inotify::Event& event);
  void ConcludeAudits();
  void Distrust(Folder& folder, std::string lapse);
  bool Settle(Clock::time_point deadline);
  bool AnyMissing() const;
  std::ptrdiff_t MissingFolders() const;
  bool Reconcile();
  void List(Folder& folder);
  void Audit(Folder& folder);
  void LookUpDoubtful(Folder& folder);
  void LookUp(Folder& folder, const std::string& name);
  void Unlink(Folder& folder, const std::string& name);
  void Publish();

  Observer& observer_;
  Inotify inotify_;
  FolderSet folders_{inotify_};
  boost::unordered_flat_map<FileId, File, FileIdHash> files_;
  boost::unordered_flat_set<FileId, FileIdHash> unpublished_;
  std::size_t max_shards_ = 0;
  bool over_limit_ = false;
  bool lost_track_ = false;  ///< In this round, a shard or a folder was not where it had been.
  std::size_t overflows_ = 0;
};

}  // namespace multiproc::watch
