#pragma once

#include <map>

#include "multiproc/host/scanner.h"
#include "multiproc/host/usage_meter.h"
#include "multiproc/snapshot/snapshot.h"

namespace multiproc::service {

/// Finds the processes that write the shards of one directory.
class WriterFinder {
 public:
  /// If `can_wait`, it waits for the scan that it needs. Otherwise a later call makes use of that.
  host::Writers Find(const snapshot::Snapshot& snapshot, RankId rank, host::Scanner& scanner, bool can_wait);

 private:
  void RequestScan(const snapshot::Snapshot& snapshot, host::Scanner& scanner, bool can_wait);

  /// For each shard whose id does not lead to its writer, the first scan that should show that.
  std::map<FileId, std::uint64_t> first_scans_;
};

}  // namespace multiproc::service
