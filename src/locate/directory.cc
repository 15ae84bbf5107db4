#include "multiproc/locate/directory.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

namespace multiproc::locate {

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

}  // namespace multiproc::locate
