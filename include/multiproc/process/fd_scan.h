#pragma once

#include <span>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "multiproc/process/process.h"

namespace multiproc::process {

/// Who has which shard open for writing.
struct FdScan {
  struct Holder {
    Identity process;
    std::vector<pid_t> pids;  ///< In each of its namespaces.
  };

  boost::unordered_flat_map<FileId, std::vector<Holder>, FileIdHash> holders;
  bool complete = false;     ///< Every process on the host could be looked into.
  std::uint64_t number = 0;  ///< Given by the `Scanner`.

  std::span<const Holder> HoldersOf(const FileId& file) const;
};

/// Looks at every descriptor of every process, which can take seconds.
FdScan ScanDescriptors();

}  // namespace multiproc::process
