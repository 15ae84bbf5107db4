#include "multiproc/base/file.h"

#include <dirent.h>
#include <glob.h>
#include <poll.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>

#include "multiproc/base/program.h"
#include "multiproc/base/text.h"

namespace multiproc {
namespace {

std::int64_t Nanoseconds(const statx_timestamp& time) {
  // Unsigned, so that an absurd time wraps.
  return static_cast<std::int64_t>((static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000) + time.tv_nsec);
}

/// For where a seccomp filter that is older than `statx` refuses it. There are no birth times then.
bool StatWithoutStatx(int directory, const std::string& path, int flags, struct statx& raw) {
  struct stat old{};
  if (::fstatat(directory, path.c_str(), &old, flags) != 0) return false;
  raw = {.stx_nlink = static_cast<std::uint32_t>(old.st_nlink),
         .stx_uid = old.st_uid,
         .stx_gid = old.st_gid,
         .stx_mode = static_cast<std::uint16_t>(old.st_mode),
         .stx_ino = old.st_ino,
         .stx_size = static_cast<std::uint64_t>(old.st_size),
         .stx_blocks = static_cast<std::uint64_t>(old.st_blocks),
         .stx_mtime = {old.st_mtim.tv_sec, static_cast<std::uint32_t>(old.st_mtim.tv_nsec)},
         .stx_dev_major = major(old.st_dev),
         .stx_dev_minor = minor(old.st_dev)};
  return true;
}

Result<FileStatus> StatWith(int directory, const std::string& path, int flags) {
  struct statx raw{};
  if (::statx(directory, path.c_str(), flags, STATX_BASIC_STATS | STATX_BTIME, &raw) != 0 &&
      (errno != EPERM || !StatWithoutStatx(directory, path, flags, raw)))
    return SystemError(path);
  return FileStatus{.id = {.device = (std::uint64_t{raw.stx_dev_major} << 20) | raw.stx_dev_minor,
                           .inode = raw.stx_ino,
                           .birth_ns = (raw.stx_mask & STATX_BTIME) != 0 ? Nanoseconds(raw.stx_btime) : 0},
                    .modified_ns = Nanoseconds(raw.stx_mtime),
                    .size = raw.stx_size,
                    .allocated = raw.stx_blocks * 512,
                    .owner = raw.stx_uid,
                    .group = raw.stx_gid,
                    .mode = raw.stx_mode,
                    .links = raw.stx_nlink};
}

Result<UniqueFd> Open(int directory, const std::string& path, int flags) {
  UniqueFd file(::openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (!file) return SystemError(path);
  return file;
}

bool AwaitInput(int fd, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  pollfd input{.fd = fd, .events = POLLIN};
  return left > 0 && ::poll(&input, 1, static_cast<int>(std::min<std::int64_t>(left, INT32_MAX))) != 0;
}

Result<std::string> ReadPath(const std::string& path, std::size_t limit, std::optional<Clock::time_point> deadline) {
  // Opening a named pipe would otherwise wait for its writer.
  const auto file = Open(AT_FDCWD, path, O_NOCTTY | (deadline ? O_NONBLOCK : 0));
  if (!file) return file.error();
  auto content = ReadToEnd(file->get(), limit, deadline);
  if (!content) return content.error().About(path);
  return content;
}

/// The user's line, as the host's own C library finds it. Empty if there is none.
Result<std::string> AskGetent(const std::string& name) {
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
  const auto run = RunProgram({.arguments = {"/usr/bin/getent", "--", "passwd", name},
                               .environment = Environment(),
                               .is_overdue = [deadline] { return Clock::now() > deadline; },
                               .limit = 1 << 16});
  if (run && run->fate == ProgramRun::Fate::kOverdue) return Error{"timed out", Cause::kTimedOut};
  return run ? run->output : "";
}

/// The C library's lookups may wait for LDAP or SSSD without end, so this reads the file alone.
template <typename Matches>
std::optional<std::pair<uid_t, std::string>> FindLocalUser(Matches matches) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen("/etc/passwd", "re"), std::fclose);
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer;
  while (file && ::fgetpwent_r(file.get(), &entry, buffer.data(), buffer.size(), &found) == 0) {
    if (matches(entry)) return std::pair(entry.pw_uid, entry.pw_name);
  }
  return std::nullopt;
}

}  // namespace

Result<FileStatus> Stat(const std::string& path, int directory) { return StatWith(directory, path, 0); }

Result<FileStatus> StatLink(const std::string& path, int directory) {
  return StatWith(directory, path, AT_SYMLINK_NOFOLLOW);
}

Result<FileStatus> Stat(const UniqueFd& file) { return StatWith(file.get(), {}, AT_EMPTY_PATH); }

Result<UniqueFd> OpenDirectory(const std::string& path) { return Open(AT_FDCWD, path, O_DIRECTORY); }

std::string PathTo(const UniqueFd& file) { return "/proc/self/fd/" + std::to_string(file.get()); }

Result<UniqueFd> Duplicate(const UniqueFd& file) {
  UniqueFd copy(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  if (!copy) return SystemError("dup");
  return copy;
}

Result<UniqueFd> OpenEntry(int directory, const std::string& name) {
  return Open(directory, name, O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
}

Status ForEachEntry(const UniqueFd& directory, const std::function<bool(DirectoryEntry)>& visit) {
  if (::lseek(directory.get(), 0, SEEK_SET) < 0) return SystemError("list");
  alignas(dirent64) std::array<char, 32768> buffer;
  for (;;) {
    const ssize_t size = ::getdents64(directory.get(), buffer.data(), buffer.size());
    if (size < 0) return SystemError("list");
    if (size == 0) return {};
    for (const char* next = buffer.data(); next < buffer.data() + size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(next);
      const std::string_view name = next + offsetof(dirent64, d_name);
      if (name != "." && name != ".." && !visit({std::string(name), entry->d_ino})) return {};
      next += entry->d_reclen;
    }
  }
}

Result<std::vector<DirectoryEntry>> ListDirectory(const UniqueFd& directory) {
  std::vector<DirectoryEntry> entries;
  const Status listed = ForEachEntry(directory, [&](DirectoryEntry entry) {
    entries.push_back(std::move(entry));
    return true;
  });
  if (!listed) return listed.error();
  return entries;
}

Result<std::vector<DirectoryEntry>> ListDirectory(const std::string& path) {
  const auto directory = OpenDirectory(path);
  if (!directory) return directory.error();
  return ListDirectory(*directory);
}

std::string AbsolutePath(const std::string& path, const std::string& base) {
  std::error_code ignored;
  const std::string whole = path.starts_with('/')
                                ? path
                                : (base.empty() ? std::filesystem::current_path(ignored).string() : base) + '/' + path;
  std::string clean;
  for (const std::string_view part : Split(whole, '/')) {
    if (!part.empty() && part != ".") clean.append("/").append(part);
  }
  return clean.empty() ? "/" : clean;
}

std::vector<std::string> ExpandGlob(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (::glob(pattern.c_str(), 0, nullptr, &found) == 0) {
    for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) paths.emplace_back(path);
  }
  ::globfree(&found);
  return paths;
}

Result<std::string> ReadToEnd(int fd, std::size_t limit, std::optional<Clock::time_point> deadline) {
  std::string content;
  std::array<char, 4096> buffer;
  for (;;) {
    if (deadline && !AwaitInput(fd, *deadline)) return Error{"timed out", Cause::kTimedOut};
    const ssize_t size = ::read(fd, buffer.data(), buffer.size());
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return SystemError("read");
    if (size == 0) return content;
    content.append(buffer.data(), static_cast<std::size_t>(size));
    if (content.size() > limit) return Error{"larger than " + HumanBytes(limit), Cause::kTooLarge};
  }
}

Result<std::string> ReadFile(const std::string& path, std::size_t limit) { return ReadPath(path, limit, std::nullopt); }

std::string LinkTarget(const std::string& path) {
  std::error_code unreadable;
  return std::filesystem::read_symlink(path, unreadable);
}

Result<std::string> ReadFileBy(Clock::time_point deadline, const std::string& path, std::size_t limit) {
  return ReadPath(path, limit, deadline);
}

Status WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return SystemError("write");
    bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return {};
}

Result<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("pipe");
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

std::string UserName(uid_t user) {
  const auto local = FindLocalUser([&](const passwd& entry) { return entry.pw_uid == user; });
  return local ? local->second : "uid " + std::to_string(user);
}

Result<uid_t> FindUser(const std::string& name) {
  if (const auto local = FindLocalUser([&](const passwd& entry) { return entry.pw_name == name; })) return local->first;
  const auto line = AskGetent(name);
  if (!line) return Error{"cannot look up the user " + Quoted(name) + ": " + line.error().message};
  const auto fields = Split(*line, ':');
  if (const auto uid = fields.size() > 2 ? ParseNumber<uid_t>(fields[2]) : std::nullopt) return *uid;
  return Error{"there is no user " + Quoted(name)};
}

}  // namespace multiproc
