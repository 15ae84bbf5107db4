#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "multiproc/base/result.h"
#include "multiproc/host/usage.h"
#include "multiproc/store/saved_counts.h"

namespace multiproc::daemon {

/// The files of the state, version 1. docs/architecture.md gives the format.
///
/// Pids and inodes mean nothing after a reboot, so each file names its `boot`, and one of another decodes as empty.

std::string Encode(const store::SavedCounts& counts, std::string_view boot);
std::string Encode(const host::CpuAccounts& cpu, std::string_view boot);

Result<store::SavedCounts> DecodeCounts(std::string_view bytes, std::string_view boot);
Result<host::CpuAccounts> DecodeCpu(std::string_view bytes, std::string_view boot);

/// CRC-32. It ends each file, and is in the name of each folder.
std::uint32_t Checksum(std::string_view bytes);

}  // namespace multiproc::daemon
