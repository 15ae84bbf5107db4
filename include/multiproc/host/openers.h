#pragma once

#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "multiproc/base/file.h"
#include "multiproc/base/result.h"

namespace multiproc::host {

/// Waits until every `open` that was under way at the call has taken its file or failed.
///
/// `open` first resolves the name, and only then takes the write access that a lease can see. In between,
/// a thread is running or in uninterruptible sleep. So it is past that point once it has been seen in any
/// other state, or has used far more CPU time than the step takes. Where /proc does not show every
/// thread, a fixed wait stands in for those that it hides.
Status AwaitQuiescence(const std::stop_token& stop);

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
