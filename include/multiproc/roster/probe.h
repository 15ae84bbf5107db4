#pragma once

#include <string_view>

#include "multiproc/host/host_scan.h"
#include "multiproc/roster/writer.h"

/// Observations of a shard's writer. `id` is the one in the shard's name.
namespace multiproc::roster {

/// `known` is the process that has held the file so far, if any. `layered`: the file is on overlayfs.
Probed Probe(const UniqueFd& file, const FileStatus& status, std::string_view id,
             const std::optional<host::Identity>& known, bool layered = false);

/// What is known of the directory that a shard is in.
struct Neighbourhood {
  bool ids_are_pids = false;  ///< Some shard is, or was, held by the process that its id names.
  bool has_engines = false;   ///< The profile's marker is declared. No child carries on for an engine.
};

Scanned ReadScan(const host::HostScan& scan, const FileStatus& status, std::string_view id, Neighbourhood around);

}  // namespace multiproc::roster
