#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/file.h"
#include "multiproc/base/rank.h"
#include "multiproc/base/serial.h"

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

}  // namespace multiproc::locate
