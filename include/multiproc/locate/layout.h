#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/labels.h"

namespace multiproc::locate {

/// The two places where ranks are looked for unless `rank_dir` is set.
inline constexpr std::string_view kNestedRanks = "{root}/dp{rank}";
inline constexpr std::string_view kSiblingRanks = "{root}_dp{rank}";
inline constexpr std::string_view kRootField = "{root}";
inline constexpr std::string_view kRankField = "{rank}";

/// Where a service keeps its shards.
struct Layout {
  std::vector<std::string> roots;  ///< Absolute paths and globs. One of the directories that they name is served.
  /// In place of `roots`: the running service whose processes match this glob.
  std::optional<std::string> discover;
  std::string chosen;       ///< If it is not empty: the root, which the daemon has chosen from those already.
  pid_t command = 0;        ///< Under `run`: the process that was given the root.
  bool is_private = false;  ///< `run` made the root, and only its command can reach the directory that holds it.
  std::optional<uid_t> root_owner;
  std::optional<std::string> rank_dir;
  /// The ranks that should exist, each with its own directory if `rank_dir` does not give it.
  std::map<int, std::string> expected;
  std::size_t engines = 0;  ///< How many each rank should have, or 0 if that is not stated.

  bool has_root() const { return discover || !roots.empty(); }
  /// Whether the root has to be chosen from several directories.
  bool has_choice() const;
  /// Whether to look for a directory that `run`'s command has picked in place of the root.
  bool follows_command() const;
  /// The roots as one text, for messages.
  std::string RootsText() const;

  bool operator==(const Layout&) const = default;
};

/// `pattern` with `root` for a `{root}` at its start.
std::string WithRoot(std::string pattern, const std::string& root);
/// `WithRoot`, and with `rank` for the pattern's `{rank}`.
std::string RankPath(std::string_view pattern, const std::string& root, int rank);
/// Each place where rank `rank` may be.
std::vector<std::string> RankPaths(const Layout& layout, const std::string& root, int rank);

/// The root that has `directory` in one of the two usual places. Any other is its own root.
std::string RootOfRank(const std::string& directory);

bool IsGlob(const std::string& path);
/// A glob that matches `text` alone.
std::string EscapeGlob(const std::string& text);
/// The entry of `Layout::roots` that means `path` alone. One that is no glob is taken as written, so needs no escapes.
std::string LiteralRoot(const std::string& path);

}  // namespace multiproc::locate
