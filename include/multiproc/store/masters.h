#pragma once

#include <map>
#include <vector>

#include "multiproc/host/process.h"

namespace multiproc::store {

/// The Python processes that start a directory's writers. While one runs the application has not ended, though an exit
/// hook may have deleted its every shard.
class Masters {
 public:
  void NoteWriter(const host::Identity& writer) { unexamined_.push_back(writer); }
  /// Looks at the parents of the writers that were noted, once for each parent.
  void Examine(const FileId& directory);
  void Resume(const std::vector<host::Identity>& masters);

  std::vector<host::Identity> running() const;

 private:
  std::vector<host::Identity> unexamined_;
  std::map<host::Identity, bool> parents_;  ///< Each with whether it is a master.
};

}  // namespace multiproc::store
