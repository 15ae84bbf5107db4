#pragma once

#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/file.h"
#include "multiproc/locate/layout.h"

/// Whose directories are read and compacted. The exporter may see more than those who can make a directory or a link,
/// so every directory of shards is opened here. docs/configuration.md states the policy.
namespace multiproc::locate {

/// Who may own a directory, besides the superuser and the exporter's own user.
struct Owners {
  bool anyone = false;
  std::vector<uid_t> users;

  bool operator==(const Owners&) const = default;
};

/// For a directory that the configuration names.
inline Owners AnyOwner() { return {.anyone = true}; }
/// `root` is one of the layout's roots, or a match of one.
Owners OwnersOfRoot(const Layout& layout, const std::string& root);
/// For a rank that is merely named like one. `root` is nothing if there is no such directory.
Owners OwnersOfSibling(const Layout& layout, const std::optional<FileStatus>& root);
/// For a rank that is found in `host`, which is the root or the place that `rank_dir` gives.
Owners OwnersOfRankIn(const FileStatus& host, const Layout& layout, const std::optional<FileStatus>& root);

bool IsTrusted(uid_t user, const Owners& owners);

/// Opens a directory whose entries can be both listed and reached. Fails with `kUntrusted`, and the message
/// "PATH (OWNER)", if it is not of the `owners` or a link on the way leads from one user to another.
Result<UniqueFd> OpenTrusted(const std::string& path, const Owners& owners);

}  // namespace multiproc::locate
