#include "multiproc/compaction/workspace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include <fmt/format.h>

#include "multiproc/roster/lease.h"

namespace multiproc::compaction {
namespace {

/// The Python collector reads only `*.db`.
constexpr const char* kDraft = ".archive.draft";

bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& base) {
  return std::ranges::mismatch(path, base).in2 == base.end();
}

/// Whether the directory is `top` or lies under it. It climbs from the descriptor, because a path such as
/// /proc/PID/root/metrics has no canonical form in our mount namespace.
bool IsBelow(const locate::DirectoryInfo& directory, const FileId& top) {
  FileId reached = directory.file;
  for (std::string up = ".."; reached != top; up += "/..") {
    const auto parent = Stat(up, directory.fd->get());
    if (!parent || OpenDirectoryId(parent->id) == reached) return false;
    reached = OpenDirectoryId(parent->id);
  }
  return true;
}

}  // namespace

Result<Workspace> Workspace::Lock(const locate::DirectoryInfo& directory, WipeWatch& wipes) {
  UniqueFd opened(::openat(directory.fd->get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!opened) return SystemError(directory.path);
  // Readers hold `flock`, and a directory takes no write lock. So each compactor takes a read lock and then looks for
  // another's. `flock` fails while someone has the directory to themselves.
  struct flock ours{.l_type = F_RDLCK};
  struct flock others{.l_type = F_WRLCK};
  const bool asked = ::flock(opened.get(), LOCK_SH | LOCK_NB) == 0 && ::fcntl(opened.get(), F_OFD_SETLK, &ours) == 0 &&
                     ::fcntl(opened.get(), F_OFD_GETLK, &others) == 0;
  if (!asked && errno != EWOULDBLOCK) return SystemError("cannot lock " + directory.path);
  if (!asked || others.l_type != F_UNLCK) return Error{"another compaction is at work in " + directory.path};
  return Workspace(std::move(opened), directory.path, wipes);
}

Error Workspace::Failure(std::string_view action, const std::string& name) const {
  const int error_number = errno;
  return SystemError(fmt::format("cannot {} {}/{}", action, path_, name), error_number);
}

Status Workspace::Recover(const Leftovers& leftovers) const {
  if (StatLink(kDraft, directory_.get())) {
    if (Status removed = Remove(kDraft); !removed) return removed;
  }
  for (const std::string& name : leftovers.to_remove) {
    if (Status removed = Remove(name); !removed) return removed;
  }
  // If its old name is taken, a shard is as good under the one that it has.
  for (const auto& [name, old_name] : leftovers.to_rename) std::ignore = Rename(name, old_name);
  return {};
}

UniqueFd Workspace::OpenUnused(const std::string& name, const FileId& id) const {
  auto file = OpenEntry(directory_.get(), name);
  const auto status = file ? Stat(*file) : file.error();
  if (!status || status->id != id || status->links != 1 || roster::ProbeLease(*file) != roster::Lease::kFree) return {};
  return std::move(*file);
}

UniqueFd Workspace::OpenToChange(const std::string& name, const FileId& id) const {
  const UniqueFd file = OpenUnused(name, id);
  return UniqueFd(file ? ::open(PathTo(file).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC) : -1);
}

bool Workspace::WasDeleted(const std::string& name) const {
  const auto file = Find(name);
  return wipes_->WasDeleted(watch_, name) || (!file && file.error().error_number == ENOENT);
}

bool Workspace::HasRoom(std::uint64_t bytes) const {
  struct statvfs disk{};
  return ::fstatvfs(directory_.get(), &disk) == 0 && disk.f_bavail * disk.f_frsize >= bytes &&
         (disk.f_files == 0 || disk.f_favail > 0);
}

Status Workspace::AddName(const std::string& name, const std::function<Status()>& make) const {
  wipes_->AwaitCalm(watch_, [] {});
  Status made = make();
  // A wipe that began at this very moment has not listed the name.
  if (made) wipes_->AwaitCalm(watch_, [&] { std::ignore = Remove(name); });
  return made;
}

Status Workspace::Rename(const std::string& from, const std::string& to) const {
  return AddName(to, [&]() -> Status {
    if (::renameat2(directory_.get(), from.c_str(), directory_.get(), to.c_str(), RENAME_NOREPLACE) != 0)
      return Failure("rename", from);
    return {};
  });
}

Status Workspace::Remove(const std::string& name) const {
  wipes_->NoteOwnRemoval(watch_, name);
  if (::unlinkat(directory_.get(), name.c_str(), 0) != 0 && errno != ENOENT) return Failure("remove", name);
  return {};
}

Status Workspace::Sync() const {
  if (::fsync(directory_.get()) != 0) return Failure("sync", "");
  return {};
}

Result<std::uint64_t> Workspace::WriteDraft(const FileStatus& model, const std::string& bytes) const {
  UniqueFd draft;
  const Status created = AddName(kDraft, [&]() -> Status {
    draft = UniqueFd(::openat(directory_.get(), kDraft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    return draft ? Status() : Failure("write", kDraft);
  });
  if (!created) return created.error();
  if (!WriteAll(draft.get(), bytes)) return Failure("write", kDraft);
  if (::fchmod(draft.get(), model.mode & 0777) != 0 || ::fchown(draft.get(), model.owner, model.group) != 0) {
    return Failure("give the shards' owner and permissions to", kDraft);
  }
  if (::fsync(draft.get()) != 0) return Failure("write", kDraft);
  const auto status = Stat(draft);
  return status ? status->allocated : bytes.size();
}

Result<std::uint64_t> Workspace::Commit(const Batch& batch, const std::string& bytes, std::size_t deleted) const {
  const auto publish = [&]() -> Status {
    // The sources' new names must reach the disk before the seal that covers them.
    if (Status synced = Sync(); !synced) return synced;
    wipes_->AwaitCalm(watch_, [] {});
    if (CountDeleted() > deleted) return Error{"shards are being deleted in " + path_, Cause::kKeepsChanging};
    if (!batch.old_archive) return Rename(kDraft, batch.archive_name);
    if (!OpenUnused(batch.archive_name, batch.old_archive->file.id))
      return Error{fmt::format("something else is using {}/{}", path_, batch.archive_name)};
    if (::renameat(directory_.get(), kDraft, directory_.get(), batch.archive_name.c_str()) != 0)
      return Failure("replace", batch.archive_name);
    return {};
  };
  auto written = WriteDraft(batch.sources.back().file, bytes);
  const Status published = written ? publish() : written.error();
  if (published) return written;
  std::ignore = Remove(kDraft);
  return published.error();
}

std::set<std::string> NamesIn(const locate::DirectoryInfo& directory) {
  std::set<std::string> names;
  if (const auto entries = ListDirectory(*directory.fd)) {
    for (const DirectoryEntry& entry : *entries) names.insert(entry.name);
  }
  return names;
}

bool IsConfined(const locate::DirectoryInfo& directory, const std::string& root) {
  const auto top = Stat(root);
  if (top && IsBelow(directory, OpenDirectoryId(top->id))) return true;
  // A rank that the layout puts outside the root must not be a link itself.
  const auto own = StatLink(directory.path);
  return !IsWithin(directory.path, root) && own && OpenDirectoryId(own->id) == directory.file;
}

}  // namespace multiproc::compaction
