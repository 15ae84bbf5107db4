#pragma once

#include <string_view>

#include "multiproc/liveness/writer.h"
#include "multiproc/process/fd_scan.h"

/// Observations of a shard's writer. `id` is the one in the shard's name.
namespace multiproc::liveness {

/// `known` is the process that has held the file so far, if any. `layered`: the file is on overlayfs.
Probed Probe(const UniqueFd& file, const FileStatus& status, std::string_view id,
             const std::optional<process::Identity>& known, bool layered = false);

/// `ids_are_pids`: some shard in the directory is, or was, held by the process that its id names.
Scanned ReadScan(const process::FdScan& scan, const FileStatus& status, std::string_view id, bool ids_are_pids);

}  // namespace multiproc::liveness
