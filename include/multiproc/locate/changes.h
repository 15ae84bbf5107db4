#pragma once

#include <string>
#include <vector>

#include "multiproc/locate/directory.h"

namespace multiproc::locate {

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

}  // namespace multiproc::locate
