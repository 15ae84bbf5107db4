#include "multiproc/locate/site_finder.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include <climits>
#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "multiproc/shard/format.h"

namespace multiproc::locate {
namespace {

bool IsAlwaysTrusted(uid_t user) { return user == 0 || user == ::geteuid(); }

Result<UniqueFd> OpenAt(const UniqueFd& directory, const std::string& name, int flags) {
  UniqueFd opened(::openat(directory ? directory.get() : AT_FDCWD, name.c_str(), flags | O_CLOEXEC));
  if (!opened) return SystemError(name);
  return opened;
}

/// Follows a path a step at a time and by descriptor, so that the links that it notes are those that it took.
class PathWalk {
 public:
  /// Gives an O_PATH descriptor. `is_end`: nothing comes after `path`.
  Result<UniqueFd> Follow(const UniqueFd& start, const std::string& path, bool is_end) {  // NOLINT(misc-no-recursion)
    auto reached = OpenAt(start, path.starts_with('/') ? "/" : ".", O_PATH | O_DIRECTORY);
    std::vector<std::string_view> names = Split(path, '/');
    std::erase(names, "");
    for (std::size_t i = 0; reached && i < names.size(); ++i) {
      const std::string name(names[i]);
      auto next = OpenAt(*reached, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
      const bool may_be_link = !next && next.error().error_number == ENOTDIR;
      reached = may_be_link ? FollowLink(*reached, name, is_end && i + 1 == names.size()) : std::move(next);
    }
    return reached;
  }

  /// Who made a link that was taken, and owns neither where it led nor the directory at the end.
  std::optional<uid_t> Intruder(uid_t owner) const {
    const auto other = std::ranges::find_if(crossing_, [owner](uid_t user) { return user != owner; });
    return other != crossing_.end() ? std::optional(*other) : std::nullopt;
  }
  /// Whether a trusted user's link names the directory at the end, as the configuration might.
  bool vouched() const { return vouched_; }
  bool took_links() const { return links_ > 0; }

 private:
  // NOLINTNEXTLINE(misc-no-recursion)
  Result<UniqueFd> FollowLink(const UniqueFd& directory, const std::string& name, bool is_end) {
    constexpr int kMostLinks = 40;
    const auto link = OpenAt(directory, name, O_PATH | O_NOFOLLOW);
    const auto own = link ? Stat(*link) : link.error();
    if (!own) return own.error();
    if (!S_ISLNK(own->mode)) return SystemError(name, ENOTDIR);
    if (++links_ > kMostLinks) return SystemError(name, ELOOP);
    // Only the kernel makes links such as /proc/PID/root, and only it can follow them.
    if (struct statfs system{}; ::fstatfs(link->get(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
      return OpenAt(directory, name, O_PATH | O_DIRECTORY);

    std::string target(PATH_MAX, '\0');
    const ssize_t length = ::readlinkat(link->get(), "", target.data(), target.size());
    if (length < 0) return SystemError(name);
    target.resize(length);
    const bool trusted = IsAlwaysTrusted(own->owner);
    vouched_ = vouched_ || (trusted && is_end);
    auto reached = Follow(directory, target, is_end && trusted);
    const auto status = reached ? Stat(*reached) : reached.error();
    if (!status) return status.error();
    if (!trusted && status->owner != own->owner) crossing_.push_back(own->owner);
    return reached;
  }

  int links_ = 0;
  bool vouched_ = false;
  std::vector<uid_t> crossing_;
};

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
  const std::string before = WithRoot(std::string(pattern.substr(0, pattern.find(kRankField))), root);
  return before.substr(0, before.rfind('/') + 1);
}

}  // namespace

Owners OwnersOfRoot(const Layout& layout, const std::string& root) {
  const bool named = !IsGlob(root) && std::ranges::count(layout.roots, root) > 0;
  return named || layout.command != 0 ? AnyOwner() : OwnersOfSibling(layout, std::nullopt);
}

Owners OwnersOfSibling(const Layout& layout, const std::optional<FileStatus>& root) {
  Owners owners;
  if (layout.root_owner) owners.users.push_back(*layout.root_owner);
  if (root) owners.users.push_back(root->owner);
  return owners;
}

Owners OwnersOfRankIn(const FileStatus& host, const Layout& layout, const std::optional<FileStatus>& root) {
  Owners owners = OwnersOfSibling(layout, root);
  const bool sticky = (host.mode & S_ISVTX) != 0;
  // Whoever may write there could replace any rank, so their own is no worse.
  const bool shared = (host.mode & (S_IWGRP | S_IWOTH)) != 0 && !sticky;
  // A volume that the superuser made says nothing of who the application is. A place like /tmp is no volume.
  const bool user_unknown = std::ranges::count(owners.users, 0) == std::ssize(owners.users);
  owners.anyone = shared || (user_unknown && (!sticky || (root && root->id == host.id)));
  return owners;
}

bool IsTrusted(uid_t user, const Owners& owners) {
  return owners.anyone || IsAlwaysTrusted(user) || std::ranges::count(owners.users, user) > 0;
}

Result<UniqueFd> OpenTrusted(const std::string& path, const Owners& owners) {
  const auto failure = [&](const Error& error) { return error.About(path); };
  PathWalk walk;
  const auto reached = walk.Follow({}, path, true);
  const auto status = reached ? Stat(*reached) : reached.error();
  if (!status) return failure(status.error());

  const uid_t owner = status->owner;
  if (const auto intruder = walk.Intruder(owner)) {
    return Error{fmt::format("{} ({}, through a link of {})", path, UserName(owner), UserName(*intruder)),
                 Cause::kUntrusted};
  }
  if (!walk.vouched() && !IsTrusted(owner, owners))
    return Error{fmt::format("{} ({})", path, UserName(owner)), Cause::kUntrusted};

  // The kernel has rules of its own, under fs.protected_symlinks.
  if (const auto allowed = walk.took_links() ? Stat(path) : status; !allowed) return allowed.error();
  auto opened = OpenAt(*reached, ".", O_RDONLY | O_DIRECTORY);
  if (!opened) return failure(opened.error());
  return opened;
}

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
  const std::size_t hole = pattern.find(kRankField);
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
