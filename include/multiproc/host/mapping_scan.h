#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "multiproc/base/file.h"

namespace multiproc::host {

/// The shards that are mapped for writing, which on overlayfs neither a lease nor a descriptor need show.
class MappingScan {
 public:
  /// Looks at every process that /proc lists.
  MappingScan();

  /// It errs towards yes. The inode number or the name is enough, and so is a process of the file's owner that could
  /// not be looked into, unless the shard's id is another `pid` than its own.
  bool MayBeMapped(const FileStatus& file, const std::string& name, std::optional<pid_t> pid) const;

 private:
  std::set<std::uint64_t> inodes_;
  std::set<std::string> names_;
  std::map<uid_t, std::set<pid_t>> unseen_;  ///< With their pids in every namespace.
};

}  // namespace multiproc::host
