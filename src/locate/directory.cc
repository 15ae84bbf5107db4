#include "multiproc/locate/directory.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include <climits>

namespace multiproc::locate {
namespace {

ssize_t QueuedBytes(const UniqueFd& inotify) {
  int bytes = 0;
  return ::ioctl(inotify.get(), FIONREAD, &bytes) == 0 ? bytes : SSIZE_MAX;
}

}  // namespace

bool IsRemote(const UniqueFd& directory) {
  constexpr auto kRemoteTypes = std::to_array<std::uint32_t>({
      0x00006969,  // NFS
      0x0000517B,  // SMB
      0xFF534D42,  // CIFS
      0xFE534D42,  // SMB2
      0x65735546,  // FUSE, virtiofs
      0x01021997,  // 9P
      0x00C36400,  // Ceph
      0x5346414F,  // AFS
      0x6B414653,  // kAFS
      0x73757245,  // Coda
      0x0BD00BD0,  // Lustre
      0x47504653,  // GPFS
      0x19830326,  // BeeGFS
      0x01161970,  // GFS2
      0x7461636F,  // OCFS2
  });
  struct statfs status{};
  return ::fstatfs(directory.get(), &status) != 0 ||
         std::ranges::find(kRemoteTypes, static_cast<std::uint32_t>(status.f_type)) != kRemoteTypes.end();
}

bool IsLayered(const UniqueFd& directory) {
  struct statfs status{};
  return ::fstatfs(directory.get(), &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC;
}

bool IsMountPoint(const UniqueFd& directory) {
  struct statx status{};
  return ::statx(directory.get(), "", AT_EMPTY_PATH, 0, &status) == 0 &&
         (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

Inotify::Inotify() : fd_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  if (!fd_) failure_ = SystemError("no inotify instance (fs.inotify.max_user_instances)");
}

Result<int> Inotify::Watch(const std::string& directory, std::uint32_t mask) {
  if (!fd_) return failure_;
  const int watch = ::inotify_add_watch(fd_.get(), directory.c_str(), mask | IN_ONLYDIR | IN_MASK_ADD);
  if (watch >= 0) return watch;
  if (errno == ENOSPC) return Error{"no inotify watch is left (fs.inotify.max_user_watches)"};
  return SystemError("inotify");
}

void Inotify::Unwatch(int watch) { ::inotify_rm_watch(fd_.get(), watch); }

void Inotify::Drain(const std::function<void(const Event&)>& handle) {
  if (!fd_) return;
  constexpr std::size_t kLargestEvent = sizeof(inotify_event) + NAME_MAX + 1;
  alignas(inotify_event) std::array<char, 16384> buffer;
  for (std::optional<ssize_t> left; !left || *left > 0;) {
    const ssize_t size = ::read(fd_.get(), buffer.data(), buffer.size());
    if (size <= 0) return;
    for (const char* next = buffer.data(); next < buffer.data() + size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(next);
      handle({event->wd, event->mask, event->len > 0 ? next + sizeof(inotify_event) : ""});
      next += sizeof(inotify_event) + event->len;
    }
    // The kernel stops short of a full buffer only when the queue is empty.
    if (static_cast<std::size_t>(size) + kLargestEvent <= buffer.size()) return;
    // Events may come faster than we take them, so the queue's length is asked only once.
    left = left ? *left - size : QueuedBytes(fd_);
  }
}

}  // namespace multiproc::locate
