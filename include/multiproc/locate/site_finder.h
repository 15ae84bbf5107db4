#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/file.h"
#include "multiproc/locate/layout.h"

namespace multiproc::locate {

// Whose directories are read and compacted. The exporter may see more than those who can make a directory or a link,
// so every directory of shards is opened here. src/locate/README.md states the policy.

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

/// A path where shards may be. It need not exist.
struct Site {
  RankId rank;
  std::string path;
  Owners owners;

  bool operator==(const Site&) const = default;
};

/// A directory that is named like a rank's, and is not read.
struct IgnoredSite {
  enum class IgnoredFor {
    kUntrusted,
    kOtherLayout,  ///< It is not where `rank_dir` says.
    kOverLimit,    ///< There are too many ranks.
  };

  Site site;
  IgnoredFor reason = IgnoredFor::kUntrusted;
  std::string distrust;  ///< The message of `OpenTrusted`.
};

struct Sites {
  std::vector<Site> ranks;  ///< In order. A rank may have more than one.
  std::vector<IgnoredSite> ignored;
};

/// Finds the ranks that go with a root. It lists each directory once, so use a new one to see changes.
class SiteFinder {
 public:
  /// Told of a directory, and of the glob of the names that matter in it, before those are read.
  using BeforeListing = std::function<void(const std::string& directory, const std::string& pattern)>;

  explicit SiteFinder(const Layout& layout, BeforeListing before_listing = {})
      : layout_(layout), before_listing_(std::move(before_listing)) {}

  /// `status` is the root's, if it is a directory that we trust. The ranks' owners are not checked yet.
  Sites Find(const std::string& root, const std::optional<FileStatus>& status);

 private:
  /// The ranks that have something on disk where `pattern` puts them.
  std::vector<Site> Match(std::string_view pattern, const std::string& root, const Owners& owners);
  Owners OwnersUnder(std::string_view pattern, const std::string& root, const std::optional<FileStatus>& status) const;
  /// Those that could be a rank's, sorted. Nothing if the directory cannot be listed.
  const std::optional<std::vector<std::string>>& NamesIn(const std::string& directory);
  std::vector<Site> FindInUsualPlaces(const std::string& root, const std::optional<FileStatus>& status);

  const Layout& layout_;
  BeforeListing before_listing_;
  std::map<std::string, std::optional<std::vector<std::string>>> listings_;
};

}  // namespace multiproc::locate
