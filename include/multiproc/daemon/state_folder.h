#pragma once

#include <string>
#include <string_view>

#include "multiproc/base/file.h"

namespace multiproc::daemon {

inline constexpr std::size_t kMostBytesPerFile = std::size_t{64} << 20;

/// One exporter's own folder in the state directory. It is locked for as long as this exists.
class Folder {
 public:
  /// Takes the first folder for `exporter` that no other process has. Until `patience` ends it waits for the very
  /// first, which a daemon that is stopping may still have. It also removes the folders that have long been unused.
  static Result<Folder> Claim(const std::string& directory, std::string_view exporter, Clock::time_point patience);

  /// Fails with `kNotFound` if there is no such file.
  Result<std::string> Read(const std::string& name) const;
  /// Whenever the process ends, the file is whole: as it was, or with `bytes`.
  Status Write(const std::string& name, std::string_view bytes) const;
  /// Renames a file that cannot be used, so that it is not lost.
  void SetAside(const std::string& name) const;
  /// Shows that it is in use. False if it has been removed.
  bool Touch() const;

  const std::string& path() const { return path_; }

 private:
  Folder(UniqueFd folder, std::string path) : folder_(std::move(folder)), path_(std::move(path)) {}

  UniqueFd folder_;
  std::string path_;
};

}  // namespace multiproc::daemon
