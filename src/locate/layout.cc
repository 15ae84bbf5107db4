#include "multiproc/locate/layout.h"

#include <algorithm>

#include "multiproc/base/text.h"

namespace multiproc::locate {

bool Layout::has_choice() const {
  return chosen.empty() && !is_private && (discover || roots.size() > 1 || std::ranges::any_of(roots, IsGlob));
}

bool Layout::follows_command() const {
  // Ranks in places of their own would be taken for such directories.
  const auto is_placed = [](const auto& rank) { return !rank.second.empty(); };
  return command != 0 && chosen.empty() && !rank_dir && std::ranges::none_of(expected, is_placed);
}

std::string Layout::RootsText() const {
  if (!discover) return Join(roots, ", ");
  return *discover == "*" ? "discover" : "discover.process " + Quoted(*discover);
}

std::string WithRoot(std::string pattern, const std::string& root) {
  if (pattern.starts_with(kRootField)) pattern.replace(0, kRootField.size(), root);
  return pattern;
}

std::string RankPath(std::string_view pattern, const std::string& root, int rank) {
  std::string path(pattern);
  return WithRoot(path.replace(path.find(kRankField), kRankField.size(), std::to_string(rank)), root);
}

std::vector<std::string> RankPaths(const Layout& layout, const std::string& root, int rank) {
  const auto own = layout.expected.find(rank);
  if (own != layout.expected.end() && !own->second.empty()) return {WithRoot(own->second, root)};
  if (layout.rank_dir) return {RankPath(*layout.rank_dir, root, rank)};
  return {RankPath(kNestedRanks, root, rank), RankPath(kSiblingRanks, root, rank)};
}

std::string RootOfRank(const std::string& directory) {
  const std::string stem = directory.substr(0, directory.find_last_not_of("0123456789") + 1);
  const bool is_rank = ParseIndex(directory.substr(stem.size())) && (stem.ends_with("/dp") || stem.ends_with("_dp"));
  return is_rank ? stem.substr(0, stem.size() - 3) : directory;
}

bool IsGlob(const std::string& path) { return path.find_first_of("*?[") != std::string::npos; }

std::string EscapeGlob(const std::string& text) {
  std::string pattern;
  for (const char c : text) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') pattern += '\\';
    pattern += c;
  }
  return pattern;
}

std::string LiteralRoot(const std::string& path) { return IsGlob(path) ? EscapeGlob(path) : path; }

}  // namespace multiproc::locate
