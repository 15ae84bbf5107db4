#pragma once

#include <map>
#include <vector>

#include "multiproc/process/process.h"

namespace multiproc::store {

/// The Python processes that start a directory's writers. While one runs the application has not ended, though an exit
/// hook may have deleted its every shard.
class Masters {
 public:
  void NoteWriter(const process::Identity& writer) { unexamined_.push_back(writer); }
  /// Looks at the parents of the writers that were noted, once for each parent.
  void Examine(const FileId& directory);
  void Resume(const std::vector<process::Identity>& masters);

  std::vector<process::Identity> running() const;

 private:
  std::vector<process::Identity> unexamined_;
  std::map<process::Identity, bool> parents_;  ///< Each with whether it is a master.
};

}  // namespace multiproc::store
