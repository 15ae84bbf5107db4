#pragma once

#include <functional>
#include <string>
#include <vector>

#include "multiproc/base/file.h"
#include "multiproc/host/usage.h"
#include "multiproc/merge/changes.h"
#include "multiproc/store/deletion_log.h"

namespace multiproc::daemon {

inline constexpr std::size_t kMostBytesPerFile = std::size_t{64} << 20;
inline constexpr const char* kChangesFile = "changes";
inline constexpr const char* kSetAsideSuffix = ".unusable";

/// One exporter's own folder in the state directory. It is locked for as long as this exists.
class StateFolder {
 public:
  /// Takes the first folder for `exporter` that no other process has. Until `patience` ends it waits for the very
  /// first, which a daemon that is stopping may still have. It also removes the folders that have long been unused.
  static Result<StateFolder> Claim(const std::string& directory, std::string_view exporter, Clock::time_point patience);
  /// Every exporter's in the directory, only to be read: they are not locked.
  static std::vector<Result<StateFolder>> AllIn(const std::string& directory);

  /// Fails with `kNotFound` if there is no such file.
  Result<std::string> Read(const std::string& name) const;
  /// Whenever the process ends, the file is whole: as it was, or with `bytes`.
  Status Write(const std::string& name, std::string_view bytes) const { return Replace(name, bytes, false); }
  /// The same if the machine is reset.
  Status WriteDurably(const std::string& name, std::string_view bytes) const { return Replace(name, bytes, true); }
  void RemoveIf(const std::function<bool(const std::string& name)>& is_unwanted) const;
  /// Renames a file that cannot be used, so that it is not lost.
  void SetAside(const std::string& name) const;
  /// Shows that it is in use. False if it has been removed.
  bool Touch() const;

  const std::string& path() const { return path_; }

 private:
  StateFolder(UniqueFd folder, std::string path) : folder_(std::move(folder)), path_(std::move(path)) {}
  Status Replace(const std::string& name, std::string_view bytes, bool syncs) const;

  UniqueFd folder_;
  std::string path_;
};

/// The files of the state, version 1. src/daemon/README.md gives the format.
///
/// Pids and inodes mean nothing after a reboot, so each file names its `boot`, and one of another decodes as empty.

std::string Encode(const store::SavedCounts& counts, std::string_view boot);
std::string Encode(const host::CpuAccounts& cpu, std::string_view boot);
/// These hold through a reboot.
std::string Encode(const std::vector<merge::SavedChange>& changes);

Result<store::SavedCounts> DecodeCounts(std::string_view bytes, std::string_view boot);
Result<host::CpuAccounts> DecodeCpu(std::string_view bytes, std::string_view boot);
Result<std::vector<merge::SavedChange>> DecodeChanges(std::string_view bytes);

/// CRC-32. It ends each file, and is in the name of each folder.
std::uint32_t Checksum(std::string_view bytes);

}  // namespace multiproc::daemon
