#include "multiproc/watch/layout.h"

#include <set>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc::watch {
namespace {

constexpr std::string_view kRoot = "{root}";
constexpr std::string_view kRank = "{rank}";

std::string WithRoot(std::string text, const std::string& root) {
  if (text.starts_with(kRoot)) text.replace(0, kRoot.size(), root);
  return text;
}

/// `rank_dir`, split around its `{rank}`.
std::pair<std::string, std::string> SplitAtRank(const Layout& layout, const std::string& root) {
  const std::size_t at = layout.rank_dir.find(kRank);
  return {WithRoot(layout.rank_dir.substr(0, at), root), layout.rank_dir.substr(at + kRank.size())};
}

}  // namespace

std::string RankName(Rank rank) { return rank ? "rank " + std::to_string(*rank) : "root"; }

std::string RankPath(const Layout& layout, const std::string& root, int rank) {
  const auto own = layout.expected.find(rank);
  if (own != layout.expected.end() && !own->second.empty()) return WithRoot(own->second, root);
  const auto [before, after] = SplitAtRank(layout, root);
  return before + std::to_string(rank) + after;
}

std::vector<Site> FindSites(const Layout& layout, const std::string& root, const BeforeListing& before_listing) {
  const auto [before, after] = SplitAtRank(layout, root);
  const std::size_t name_start = before.rfind('/') + 1;
  const std::string parent = before.substr(0, name_start);
  const std::string prefix = before.substr(name_start);
  const std::string suffix = after.substr(0, after.find('/'));
  if (before_listing) before_listing(parent, EscapeGlob(prefix) + "[0-9]*");

  std::set<int> ranks;
  for (const auto& [rank, path] : layout.expected) ranks.insert(rank);
  if (const auto entries = ListDirectory(parent)) {
    for (const auto& [name, inode] : *entries) {
      if (name.size() <= prefix.size() + suffix.size() || !name.starts_with(prefix) || !name.ends_with(suffix))
        continue;
      const auto rank = ParseIndex(name.substr(prefix.size(), name.size() - prefix.size() - suffix.size()));
      if (rank) ranks.insert(*rank);
    }
  }
  std::vector<Site> sites = {{std::nullopt, root}};
  for (const int rank : ranks) sites.push_back({rank, RankPath(layout, root, rank)});
  return sites;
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

}  // namespace multiproc::watch
