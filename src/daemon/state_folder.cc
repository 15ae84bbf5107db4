#include "multiproc/daemon/state_folder.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/daemon/state_format.h"
#include "multiproc/locate/layout.h"

namespace multiproc::daemon {
namespace {

constexpr std::size_t kMostUnused = 16;
/// One that was in use more lately than this may be that of an exporter which is being restarted.
constexpr std::chrono::nanoseconds kShortestUnused = std::chrono::hours(2);
constexpr std::chrono::nanoseconds kLongestUnused = std::chrono::days(30);

Status MakePrivatePath(const std::filesystem::path& path) {
  if (Stat(path)) return {};
  if (path.has_relative_path()) {
    if (Status made = MakePrivatePath(path.parent_path()); !made) return made;
  }
  return ::mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST ? Status() : SystemError(path.native());
}

/// Fails with `kInUse` if another process has it, and with `kUntrusted` if it is not this user's directory.
Result<UniqueFd> Lock(const std::string& path) {
  const auto status = StatLink(path);
  if (!status) return status.error();
  if (!S_ISDIR(status->mode) || status->owner != ::geteuid()) return Error{path, Cause::kUntrusted};
  auto folder = OpenEntry(AT_FDCWD, path);
  const auto opened = folder ? Stat(*folder) : folder.error();
  if (!opened) return opened.error();
  if (opened->id != status->id) return Error{path, Cause::kUntrusted};
  if (::flock(folder->get(), LOCK_EX | LOCK_NB) == 0) return folder;
  return errno == EWOULDBLOCK ? Error{path, Cause::kInUse} : SystemError(path);
}

void RemoveUnused(const std::string& directory, std::string_view spared) {
  std::vector<std::pair<std::int64_t, std::string>> folders;
  for (std::string& path : ExpandGlob(locate::EscapeGlob(directory) + "/exporter-[0-9a-f]*-[0-9]*")) {
    if (const auto status = StatLink(path)) folders.emplace_back(status->modified_ns, std::move(path));
  }
  std::ranges::sort(folders, std::greater());
  for (std::size_t i = 0; i < folders.size(); ++i) {
    const auto& [used_ns, path] = folders[i];
    const bool is_surplus = i >= kMostUnused && !path.starts_with(spared);
    if (WallNanoseconds() - used_ns < (is_surplus ? kShortestUnused : kLongestUnused).count()) continue;
    if (std::error_code ignored; const auto unused = Lock(path)) std::filesystem::remove_all(path, ignored);
  }
}

}  // namespace

Result<Folder> Folder::Claim(const std::string& directory, std::string_view exporter, Clock::time_point patience) {
  constexpr int kMostAlike = 256;
  if (const Status made = MakePrivatePath(directory); !made) return made.error();
  const std::string stem = fmt::format("{}/exporter-{:08x}-", directory, Checksum(exporter));
  RemoveUnused(directory, stem);
  for (int number = 0; number < kMostAlike;) {
    const std::string path = stem + std::to_string(number);
    if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST) return SystemError(path);
    auto folder = Lock(path);
    if (folder && ::fchmod(folder->get(), S_IRWXU) != 0) return SystemError(path);
    if (folder) return Folder(std::move(*folder), path);
    const Cause cause = folder.error().cause;
    if (cause != Cause::kInUse && cause != Cause::kUntrusted) return folder.error();
    if (cause == Cause::kInUse && Clock::now() < patience) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    } else {
      ++number;
    }
  }
  return Error{fmt::format("{} other exporters of this root use {}", kMostAlike, directory)};
}

Result<std::string> Folder::Read(const std::string& name) const {
  const auto file = OpenEntry(folder_.get(), name);
  return file ? ReadToEnd(file->get(), kMostBytesPerFile, std::nullopt) : file.error();
}

Status Folder::Write(const std::string& name, std::string_view bytes) const {
  const std::string draft = name + ".draft";
  const UniqueFd file(
      ::openat(folder_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR));
  Status written = file ? WriteAll(file.get(), bytes) : SystemError(draft);
  if (written && ::renameat(folder_.get(), draft.c_str(), folder_.get(), name.c_str()) != 0)
    written = SystemError(name);
  if (written) return {};
  ::unlinkat(folder_.get(), draft.c_str(), 0);
  return written.error().About(path_ + '/' + name);
}

void Folder::SetAside(const std::string& name) const {
  ::renameat(folder_.get(), name.c_str(), folder_.get(), (name + ".unusable").c_str());
}

bool Folder::Touch() const {
  constexpr std::chrono::nanoseconds kOftenEnough = std::chrono::hours(1);
  const auto status = Stat(folder_);
  if (!status || status->links == 0) return false;
  if (WallNanoseconds() - status->modified_ns > kOftenEnough.count()) ::futimens(folder_.get(), nullptr);
  return true;
}

}  // namespace multiproc::daemon
