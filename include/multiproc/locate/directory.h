#pragma once

#include <sys/inotify.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/clock.h"
#include "multiproc/base/file.h"
#include "multiproc/base/labels.h"
#include "multiproc/base/result.h"

namespace multiproc::locate {

/// Tells a directory from any other, even a later one that has its inode number.
using DirectoryId = std::uint64_t;
inline constexpr DirectoryId kNowhere = 0;

/// A directory of shards. Like a shard it is its inode: a rename changes only its path and rank.
struct DirectoryInfo {
  DirectoryId id = NextSerial();
  FileId file;  ///< Its `OpenDirectoryId`.
  RankId rank;
  std::string path;
  std::shared_ptr<const UniqueFd> fd;
  bool remote = false;   ///< On a network or FUSE file system, where other hosts' changes send no event.
  bool layered = false;  ///< On overlayfs, where opening a file for writing may put a copy in its place.
  int watch = -1;
  std::string watch_failure;   ///< Why there is no watch.
  std::string watch_lapse;     ///< What the watch failed to report. It is not trusted again.
  std::optional<Error> error;  ///< Why it cannot be read now. What was known of it is kept meanwhile.

  /// Whether events can be trusted to report every change.
  bool watched() const { return watch >= 0 && !remote && watch_lapse.empty(); }
};

/// A directory, with what the tree keeps of its names.
struct Directory : DirectoryInfo {
  using FilesByName = boost::unordered_flat_map<std::string, FileId>;

  bool in_layout = true;  ///< False from when no path leads here until the tree has converged.
  FilesByName shards;
  boost::unordered_flat_set<std::string> doubtful;  ///< Names to look up again.
  bool needs_listing = true;
  bool in_step = false;  ///< It was listed whole and no event is known to be lost, so a listing should find no news.
  std::set<std::string> unannounced;  ///< Names that a listing found changed, and whose events have not come yet.
};

bool IsRemote(const UniqueFd& directory);
bool IsLayered(const UniqueFd& directory);
bool IsMountPoint(const UniqueFd& directory);

/// What has been done to a shard in its place.
struct Touch {
  bool opened = false;     ///< By anyone, for reading or for writing.
  bool changed = false;    ///< Written, resized or closed by a writer; or events about it may have been lost.
  bool unlinked = false;   ///< So a file that has its identity now may be a new one.
  bool retired = false;    ///< It was changed or unlinked under a name that compaction gives.
  bool moved_out = false;  ///< It was renamed to somewhere that is not watched.
  bool closed = false;     ///< By a writer.

  void operator|=(const Touch& other) {
    *this = {opened || other.opened,   changed || other.changed,     unlinked || other.unlinked,
             retired || other.retired, moved_out || other.moved_out, closed || other.closed};
  }
  bool operator==(const Touch&) const = default;
};

using Touches = boost::unordered_flat_map<FileId, Touch, FileIdHash>;

inline Touch TouchOf(const Touches& touches, const FileId& file) {
  const auto found = touches.find(file);
  return found != touches.end() ? found->second : Touch();
}

/// A shard has come from nowhere, has gone to nowhere, or may have another name.
struct Move {
  FileStatus file;
  DirectoryId from = kNowhere;
  DirectoryId to = kNowhere;
  std::string name;  ///< In `to`.
  Touch last;        ///< What was done to it before it went to nowhere.

  bool crosses_directories() const { return from != kNowhere && to != kNowhere && from != to; }
};

/// What has happened in a tree. Apply the moves in order, and then the rest.
struct Changes {
  std::vector<Move> moves;
  boost::unordered_flat_map<DirectoryId, Touches> touches;
  std::vector<DirectoryId> departed;  ///< Each shard that they had has a move.
  bool directories_changed = false;   ///< Something in the `DirectorySet` may be different.
};

inline constexpr std::uint32_t kNameEvents = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;

/// An inotify instance. If the kernel grants none, every `Watch` fails with the reason.
class Inotify {
 public:
  struct Event {
    int watch = -1;
    std::uint32_t mask = 0;
    std::string_view name;
  };

  Inotify();

  /// Adds `mask` to the directory's watch, and returns that watch.
  Result<int> Watch(const std::string& directory, std::uint32_t mask);
  void Unwatch(int watch);

  /// Handles every event queued before the call. Never blocks.
  void Drain(const std::function<void(const Event&)>& handle);

  /// Readable when events wait; -1 without an instance.
  int fd() const { return fd_.get(); }

 private:
  UniqueFd fd_;
  Error failure_;
};

}  // namespace multiproc::locate
