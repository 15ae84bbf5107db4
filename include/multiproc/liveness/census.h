#pragma once

#include <span>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "multiproc/liveness/process.h"

namespace multiproc::liveness {

/// Who has which shard open for writing, from one pass over all of /proc. Costly, so taken only for
/// shards that the process named by their id does not hold.
class Census {
 public:
  struct Holder {
    Process process;
    std::vector<pid_t> pids;  ///< In each of its namespaces.
  };

  static Census Take();

  std::span<const Holder> HoldersOf(const FileId& file) const;
  /// Whether every process on the host could be looked into.
  bool complete() const { return complete_; }

 private:
  boost::unordered_flat_map<FileId, std::vector<Holder>, FileIdHash> holders_;
  bool complete_ = false;
};

}  // namespace multiproc::liveness
