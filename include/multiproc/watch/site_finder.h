#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/watch/layout.h"

namespace multiproc::watch {

/// A path where shards may be. It need not exist.
struct Site {
  RankId rank;
  std::string path;
};

/// A directory that is named like a rank's, and is not read.
struct IgnoredSite {
  enum class Reason {
    kOtherOwner,   ///< It lies beside the root, and does not belong to the root's owner.
    kOtherLayout,  ///< It is not where `rank_dir` says.
  };

  Site site;
  Reason reason = Reason::kOtherOwner;
  uid_t owner = 0;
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

  Sites Find(const std::string& root);

 private:
  /// The ranks that have something on disk where `pattern` puts them.
  std::vector<Site> Match(std::string_view pattern, const std::string& root);
  /// Sorted. Nothing if the directory cannot be listed.
  const std::optional<std::vector<std::string>>& NamesIn(const std::string& directory);
  Sites FindInUsualPlaces(const std::string& root);

  const Layout& layout_;
  BeforeListing before_listing_;
  std::map<std::string, std::optional<std::vector<std::string>>> listings_;
};

}  // namespace multiproc::watch
