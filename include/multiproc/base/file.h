#pragma once

#include <fcntl.h>
#include <sys/types.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/result.h"

namespace multiproc {

/// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd() {
    if (fd_ >= 0) ::close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

/// What a file is, whatever its name. The birth time tells apart files that reuse an inode number.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t birth_ns = 0;  ///< 0 where the file system keeps none.

  auto operator<=>(const FileId&) const = default;
};

/// What a directory is, for as long as it is held open, which keeps its inode number from being reused. The birth
/// time is left out because overlayfs changes it at the first write into a directory of a lower layer.
inline FileId OpenDirectoryId(const FileId& id) { return {.device = id.device, .inode = id.inode}; }

struct FileIdHash {
  std::size_t operator()(const FileId& id) const { return id.inode ^ (id.device << 40); }
};

struct FileStatus {
  FileId id;
  std::int64_t modified_ns = 0;
  std::uint64_t size = 0;
  std::uint64_t allocated = 0;
  uid_t owner = 0;
  gid_t group = 0;
  mode_t mode = 0;
  std::uint32_t links = 0;

  /// What "newest" goes by.
  std::int64_t born_ns() const { return id.birth_ns != 0 ? id.birth_ns : modified_ns; }
  bool operator==(const FileStatus&) const = default;
};

/// Follows symbolic links.
Result<FileStatus> Stat(const std::string& path, int directory = AT_FDCWD);
Result<FileStatus> StatLink(const std::string& path, int directory = AT_FDCWD);
Result<FileStatus> Stat(const UniqueFd& file);

Result<UniqueFd> OpenDirectory(const std::string& path);
/// Opens for reading. Never follows a link, nor waits for a FIFO or a lease.
Result<UniqueFd> OpenEntry(int directory, const std::string& name);
Result<UniqueFd> Duplicate(const UniqueFd& file);
/// A path that leads to the open file, whatever has become of its name.
std::string PathTo(const UniqueFd& file);

struct DirectoryEntry {
  std::string name;
  std::uint64_t inode = 0;
};

/// In no order, and without `.` and `..`, until `visit` returns false.
Status ForEachEntry(const UniqueFd& directory, const std::function<bool(DirectoryEntry)>& visit);
Result<std::vector<DirectoryEntry>> ListDirectory(const UniqueFd& directory);
Result<std::vector<DirectoryEntry>> ListDirectory(const std::string& path);

/// Without `.` components, doubled slashes or a slash at the end. `..` stays, as links give it meaning.
std::string AbsolutePath(const std::string& path, const std::string& base = "");

/// The paths that match a shell pattern, sorted.
std::vector<std::string> ExpandGlob(const std::string& pattern);

/// Fails on a file larger than `limit`.
Result<std::string> ReadFile(const std::string& path, std::size_t limit = std::size_t{1} << 20);
/// For what may be a pipe. Fails with `kTooLarge` past `limit`, and with `kTimedOut` past `deadline`.
Result<std::string> ReadFileBy(Clock::time_point deadline, const std::string& path, std::size_t limit);
/// Empty if it cannot be read.
std::string LinkTarget(const std::string& path);
Result<std::string> ReadToEnd(int fd, std::size_t limit, std::optional<Clock::time_point> deadline);
Status WriteAll(int fd, std::string_view bytes);

struct Pipe {
  UniqueFd read;
  UniqueFd write;
};

/// Both ends close on exec.
Result<Pipe> MakePipe();

/// Such as "uid 1000", for one that is not in /etc/passwd. It never waits for a directory service.
std::string UserName(uid_t user);
/// It waits up to 5 s for a directory service.
Result<uid_t> FindUser(const std::string& name);

std::string_view Version();

/// A file compiled into the program, by its base name. Empty if there is none.
std::string_view Embedded(std::string_view name);
/// The names of the profiles among those, in order. Each is also what its server's metrics start with, before a colon.
const std::vector<std::string>& BuiltInServers();

}  // namespace multiproc
