#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace multiproc::watch {

/// A rank's number; nothing stands for the root's own shards.
using Rank = std::optional<int>;

/// "rank 3", or "root".
std::string RankName(Rank rank);

/// Where a service keeps its shards.
struct Layout {
  std::string root;  ///< Absolute; may be a glob.
  std::optional<uid_t> root_owner;
  std::string rank_dir = "{root}/dp{rank}";
  /// The ranks that should exist, each with its own directory if `rank_dir` does not give it.
  std::map<int, std::string> expected;

  bool operator==(const Layout&) const = default;
};

/// A path where shards may be. It need not exist.
struct Site {
  Rank rank;
  std::string path;
};

/// Told of a directory, and of the glob of the names that matter in it, before it is listed.
using BeforeListing = std::function<void(const std::string& directory, const std::string& pattern)>;

/// The root, then the ranks in order.
std::vector<Site> FindSites(const Layout& layout, const std::string& root, const BeforeListing& before_listing = {});

/// Where rank `rank` belongs.
std::string RankPath(const Layout& layout, const std::string& root, int rank);

bool IsGlob(const std::string& path);
/// A glob that matches `text` alone.
std::string EscapeGlob(const std::string& text);

}  // namespace multiproc::watch
