#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "multiproc/base/clock.h"
#include "multiproc/compaction/plan.h"
#include "multiproc/locate/directory.h"

namespace multiproc::compaction {

/// Follows what others list and delete in the directories of one run. Without inotify it sees nothing.
class WipeWatch {
 public:
  /// Returns the directory's number, for the other calls.
  int Add(const UniqueFd& directory);
  /// Call before removing a name.
  void NoteOwnRemoval(int directory, const std::string& name);
  /// `rm -r` lists a directory, deletes what it listed, and fails if a name has come since. So this waits while someone
  /// may be doing that, for 2 s at most in a whole run. `on_wipe` is called if one of compaction's own names goes.
  void AwaitCalm(int directory, const std::function<void()>& on_wipe);
  /// Whether someone else has deleted that name.
  bool WasDeleted(int directory, const std::string& name);
  /// How many archives and retired shards others have deleted.
  std::size_t CountDeleted(int directory);

 private:
  struct Watched {
    std::set<std::string, std::less<>> own_removals;
    std::set<std::string, std::less<>> deleted;  ///< Of compaction's own names.
    Clock::time_point listed_until;
    Clock::time_point deleted_until;
  };

  void Drain();

  locate::Inotify inotify_;
  std::map<int, Watched> watched_;
  Clock::duration patience_ = std::chrono::seconds(2);
};

/// One directory, locked against other compactors. Everything is done through its descriptor and by plain
/// names, so a rename of the directory changes nothing and no link is followed.
class Workspace {
 public:
  /// Fails if another compactor has it.
  static Result<Workspace> Lock(const locate::DirectoryInfo& directory, WipeWatch& wipes);

  /// Finishes or undoes what an interrupted run left.
  Status Recover(const Leftovers& leftovers) const;

  /// The file, if it is the one planned for, has no other name and nobody has it open for writing.
  UniqueFd OpenUnused(const std::string& name, const FileId& id) const;
  /// The same, for writing too.
  UniqueFd OpenToChange(const std::string& name, const FileId& id) const;
  Result<FileStatus> Find(const std::string& name) const { return StatLink(name, directory_.get()); }
  /// Whether someone else has deleted that archive or retired shard, even if another file has its name by now.
  bool WasDeleted(const std::string& name) const;
  std::size_t CountDeleted() const { return wipes_->CountDeleted(watch_); }
  /// Whether the file system has room for a new file of that size.
  bool HasRoom(std::uint64_t bytes) const;
  /// Never replaces a file.
  Status Rename(const std::string& from, const std::string& to) const;
  Status Remove(const std::string& name) const;
  /// Puts `bytes` under the batch's archive name in one step, owned like its sources.
  /// It fails with `kKeepsChanging` if `CountDeleted` has passed `deleted`, so that no deleted count comes back.
  /// On an error nothing has changed. Returns the space that the archive takes.
  Result<std::uint64_t> Commit(const Batch& batch, const std::string& bytes, std::size_t deleted = SIZE_MAX) const;
  Status Sync() const;

  const std::string& path() const { return path_; }
  /// Whether it is on overlayfs.
  bool layered() const { return locate::IsLayered(directory_); }

 private:
  Workspace(UniqueFd directory, std::string path, WipeWatch& wipes)
      : directory_(std::move(directory)), path_(std::move(path)), wipes_(&wipes), watch_(wipes.Add(directory_)) {}

  /// Runs `make`, which adds that name to the directory, so that a wipe does not miss it.
  Status AddName(const std::string& name, const std::function<Status()>& make) const;

  Error Failure(std::string_view action, const std::string& name) const;
  Result<std::uint64_t> WriteDraft(const FileStatus& model, const std::string& bytes) const;

  UniqueFd directory_;
  std::string path_;
  WipeWatch* wipes_;
  int watch_;
};

/// Every name in the directory, shard or not.
std::set<std::string> NamesIn(const locate::DirectoryInfo& directory);

/// Whether the directory is reached without a link that leads out of the root.
bool IsConfined(const locate::DirectoryInfo& directory, const std::string& root);

}  // namespace multiproc::compaction
