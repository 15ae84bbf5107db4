#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/locate/trust.h"

namespace multiproc::locate {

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
