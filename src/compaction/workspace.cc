#include "multiproc/compaction/workspace.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include <fmt/format.h>

#include "multiproc/base/file.h"
#include "multiproc/roster/writer.h"
#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"

namespace multiproc::compaction {
namespace {

using namespace std::chrono_literals;

/// For how long one who has opened the directory, or deleted a shard, is taken to be at work without another sign.
constexpr auto kAfterOpening = 250ms;
constexpr auto kAfterDeleting = 50ms;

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

int WipeWatch::Add(const UniqueFd& directory) {
  const auto watch = inotify_.Watch(PathTo(directory), IN_OPEN | IN_CLOSE_NOWRITE | IN_DELETE);
  return watch ? *watch : -1;
}

void WipeWatch::NoteOwnRemoval(int directory, const std::string& name) {
  Drain();
  watched_[directory].own_removals.insert(name);
}

void WipeWatch::Drain() {
  inotify_.Drain([this](const locate::Inotify::Event& event) {
    const bool is_deletion = (event.mask & IN_DELETE) != 0;
    if (event.watch < 0 || (!event.name.empty() && !is_deletion)) return;
    Watched& watched = watched_[event.watch];
    if (!is_deletion) {
      watched.listed_until = (event.mask & IN_OPEN) != 0 ? Clock::now() + kAfterOpening : Clock::time_point();
      return;
    }
    const auto name = shard::ParseName(event.name);
    // `mark_process_dead` is no wipe.
    if (watched.own_removals.erase(std::string(event.name)) > 0 || !name || name->mode.live) return;
    watched.deleted_until = Clock::now() + kAfterDeleting;
    if (shard::IsArchive(*name) || shard::ParseRetiredId(name->id)) watched.deleted.emplace(event.name);
  });
}

void WipeWatch::AwaitCalm(int directory, const std::function<void()>& on_wipe) {
  const Watched& watched = watched_[directory];
  for (std::size_t deleted = watched.deleted.size();;) {
    Drain();
    if (std::exchange(deleted, watched.deleted.size()) != watched.deleted.size()) on_wipe();
    const Clock::time_point now = Clock::now();
    const Clock::duration left = std::min(std::max(watched.listed_until, watched.deleted_until) - now, patience_);
    if (left <= 0s) return;
    pollfd events{.fd = inotify_.fd(), .events = POLLIN};
    ::poll(&events, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count()));
    patience_ -= Clock::now() - now;
  }
}

bool WipeWatch::WasDeleted(int directory, const std::string& name) {
  Drain();
  return watched_[directory].deleted.contains(name);
}

std::size_t WipeWatch::CountDeleted(int directory) {
  Drain();
  return watched_[directory].deleted.size();
}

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
