#include "multiproc/locate/site_finder.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/shard/name.h"

namespace multiproc::locate {
namespace {

/// If the root is a link, the application may know it by either name, and makes its siblings beside that one.
std::vector<std::string> NamesOfRoot(const std::string& root) {
  std::error_code error;
  if (!std::filesystem::is_symlink(root, error)) return {root};
  const std::string target = std::filesystem::canonical(root, error);
  // Under /proc/PID/root, that name belongs to another mount namespace.
  return std::filesystem::equivalent(root, target, error) ? std::vector{root, target} : std::vector{root};
}

/// The directory in which the pattern's `{rank}` is looked for, with a slash at its end.
std::string HostOf(std::string_view pattern, const std::string& root) {
  const std::string before = WithRoot(std::string(pattern.substr(0, pattern.find("{rank}"))), root);
  return before.substr(0, before.rfind('/') + 1);
}

}  // namespace

const std::optional<std::vector<std::string>>& SiteFinder::NamesIn(const std::string& directory) {
  const auto [place, is_new] = listings_.try_emplace(directory);
  std::optional<std::vector<std::string>>& names = place->second;
  if (!is_new) return names;
  std::vector<std::string> found;
  const auto keep = [&](DirectoryEntry entry) {
    const bool may_be_rank = layout_.rank_dir ? !shard::ParseName(entry.name) : GlobMatches("*dp[0-9]*", entry.name);
    if (may_be_rank) found.push_back(std::move(entry.name));
    return true;
  };
  if (const auto opened = OpenDirectory(directory); opened && ForEachEntry(*opened, keep)) {
    std::ranges::sort(found);
    names = std::move(found);
  }
  return names;
}

std::vector<Site> SiteFinder::Match(std::string_view pattern, const std::string& root, const Owners& owners) {
  const std::size_t hole = pattern.find("{rank}");
  const std::string before = WithRoot(std::string(pattern.substr(0, hole)), root);
  const std::string_view after = pattern.substr(pattern.find('}', hole) + 1);
  const std::string parent = HostOf(pattern, root);
  const std::string prefix = before.substr(parent.size());
  const std::string_view suffix = after.substr(0, after.find('/'));
  if (before_listing_) before_listing_(parent, EscapeGlob(prefix) + "[0-9]*");

  std::vector<Site> sites;
  const auto& names = NamesIn(parent);
  if (!names) {
    // We may be allowed to enter a directory that we may not list, and ranks count up from 0.
    for (int rank = 0; StatLink(RankPath(pattern, root, rank)); ++rank)
      sites.push_back({rank, RankPath(pattern, root, rank), owners});
    return sites;
  }
  for (auto name = std::ranges::lower_bound(*names, prefix); name != names->end() && name->starts_with(prefix);
       ++name) {
    std::string_view number = std::string_view(*name).substr(prefix.size());
    if (!number.ends_with(suffix)) continue;
    number.remove_suffix(suffix.size());
    if (const auto rank = ParseIndex(number)) sites.push_back({rank, RankPath(pattern, root, *rank), owners});
  }
  return sites;
}

Owners SiteFinder::OwnersUnder(std::string_view pattern, const std::string& root,
                               const std::optional<FileStatus>& status) const {
  const std::string path = HostOf(pattern, root);
  if (path == root + '/') return status ? OwnersOfRankIn(*status, layout_, status) : OwnersOfSibling(layout_, status);
  const auto host = Stat(path);
  return host ? OwnersOfRankIn(*host, layout_, status) : OwnersOfSibling(layout_, status);
}

std::vector<Site> SiteFinder::FindInUsualPlaces(const std::string& root, const std::optional<FileStatus>& status) {
  std::vector<Site> sites = Match(kNestedRanks, root, OwnersUnder(kNestedRanks, root, status));
  if (!status) return sites;
  const bool is_private = layout_.is_private && root == layout_.roots.front();
  const Owners owners = is_private ? AnyOwner() : OwnersOfSibling(layout_, status);
  for (const std::string& name : NamesOfRoot(root))
    std::ranges::move(Match(kSiblingRanks, name, owners), std::back_inserter(sites));
  return sites;
}

Sites SiteFinder::Find(const std::string& root, const std::optional<FileStatus>& status) {
  const Owners owners = OwnersUnder(layout_.rank_dir.value_or(std::string(kNestedRanks)), root, status);
  Sites sites{.ranks = FindInUsualPlaces(root, status)};
  if (layout_.rank_dir) {
    for (Site& site : std::exchange(sites.ranks, Match(*layout_.rank_dir, root, owners)))
      sites.ignored.push_back({std::move(site), IgnoredSite::IgnoredFor::kOtherLayout});
  }
  std::erase_if(sites.ignored, [](const IgnoredSite& one) {
    const auto entry = StatLink(one.site.path);
    return !entry || S_ISREG(entry->mode);
  });
  std::erase_if(sites.ranks, [this](const Site& site) {
    const auto expected = layout_.expected.find(*site.rank);
    return expected != layout_.expected.end() && !expected->second.empty();
  });
  std::set<RankId> found;
  for (const Site& site : sites.ranks) found.insert(site.rank);
  for (const auto& [rank, directory] : layout_.expected) {
    if (found.contains(rank)) continue;
    sites.ranks.push_back({rank, RankPaths(layout_, root, rank).front(), directory.empty() ? owners : AnyOwner()});
  }
  std::ranges::stable_sort(sites.ranks, {}, &Site::rank);
  return sites;
}

}  // namespace multiproc::locate
