#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/findings/checks.h"

namespace multiproc::findings {
namespace {

using liveness::Evidence;

std::string PathOf(const store::Shard& shard) { return shard.directory->folder().path + '/' + shard.file_name; }

std::string FirstFew(std::vector<std::string> items) {
  constexpr std::size_t kShown = 3;
  const std::size_t total = items.size();
  items.resize(std::min(total, kShown));
  return Join(items, ", ") + (total > kShown ? fmt::format(" and {} more", total - kShown) : "");
}

Finding AccessFinding(std::string subject, std::string seen, const Error& error, Code otherwise) {
  if (IsExhaustion(error)) {
    return {Code::kLimitExceeded, std::move(subject), std::move(seen), "",
            "Raise the exporter's limit on descriptors (LimitNOFILE) or memory."};
  }
  return {error.code == EACCES || error.code == EPERM ? Code::kPermissionDenied : otherwise, std::move(subject),
          std::move(seen)};
}

void CheckTroubles(const store::Shard& shard, Findings& out) {
  const store::Troubles& troubles = shard.troubles;
  if (troubles.access) {
    out.push_back(AccessFinding(PathOf(shard), "cannot read it: " + DescribeErrno(troubles.access->code),
                                *troubles.access, Code::kShardDamaged));
  }
  if (!troubles.damage.empty()) out.push_back({Code::kShardDamaged, PathOf(shard), troubles.damage});
  if (!troubles.excess.empty()) out.push_back({Code::kLimitExceeded, PathOf(shard), troubles.excess});
  if (troubles.clipped.contains({})) {
    out.push_back({Code::kLimitExceeded, PathOf(shard), "it has families for which limits.series leaves no room"});
  }
}

void CheckLiveness(const store::Directory& directory, Findings& out) {
  const std::size_t unknown = directory.shard_tally()[liveness::State::kUnknown];
  if (unknown == 0) return;
  for (const store::Shard* shard : directory.unfrozen()) {
    const Evidence evidence = shard->writer.evidence();
    if (evidence == Evidence::kDisabled) return;
    if (shard->state != liveness::State::kUnknown || evidence == Evidence::kNotProbed) continue;
    Finding finding{Code::kLivenessUnknown, directory.folder().path};
    if (evidence == Evidence::kRemote) {
      finding.seen = "it is on a network or FUSE file system, where writers may be on other hosts";
      finding.special_remedy = "Move the root to a local file system, such as a tmpfs under /run.";
    } else {
      finding.seen = fmt::format("no lease is allowed on {}, which belong to {}; the exporter runs as {}",
                                 Counted(unknown, "shard"), UserName(shard->file.owner), UserName(::geteuid()));
    }
    out.push_back(std::move(finding));
    return;
  }
}

void CheckUnusedDirectories(const store::Store& store, Findings& out) {
  for (const store::Directory* unused : store.unused()) {
    if (unused->shards().empty()) continue;
    const auto served = std::ranges::find(store.directories(), unused->rank(), &store::Directory::rank);
    out.push_back(
        {Code::kDirectoryIgnored, unused->folder().path,
         fmt::format("{} is served from {}, but also has {} here, {} with a live writer",
                     watch::RankName(unused->rank()), (*served)->folder().path,
                     Counted(unused->shards().size(), "shard"), unused->shard_tally()[liveness::State::kAlive])});
  }
}

void CheckIgnoredSites(const store::Store& store, Findings& out) {
  for (const auto& [site, reason, owner] : store.tree().folder_set().ignored()) {
    Finding finding{Code::kDirectoryIgnored, site.path};
    const std::string rank = watch::RankName(site.rank);
    if (reason == watch::IgnoredSite::Reason::kOtherOwner) {
      finding.seen = fmt::format("it is named like {}, but belongs to {}, who does not own {}", rank, UserName(owner),
                                 store.root().path);
      finding.special_remedy =
          "If it is the application's, give the root to the application's user, or name it as a rank's dir in "
          "layout.ranks.";
    } else {
      finding.seen = fmt::format("it is named like {}, but layout.rank_dir is {}", rank,
                                 store.options().layout.rank_dir.value_or(""));
      finding.special_remedy =
          "Remove layout.rank_dir, so that both layouts are found, or delete the directory if it is left from an "
          "earlier run.";
    }
    out.push_back(std::move(finding));
  }
}

Finding LapseFinding(std::string subject, std::string seen) {
  return {Code::kWatchDegraded, std::move(subject), std::move(seen), "",
          "Something changes it where inotify cannot see, such as in a layer under an overlay. Move the root to a "
          "volume of its own, and restart the exporter."};
}

}  // namespace

void CheckFailure(const store::Store& store, const Error& failure, Findings& out) {
  const std::string root = store.options().layout.RootsText();
  if (failure.code == E2BIG) {
    out.push_back({Code::kLimitExceeded, root, failure.message + "; scrapes fail with 503", "",
                   "Raise limits.shards, and run `multiproc-exporter compact`."});
  } else if (failure.code == EAGAIN) {
    out.push_back(
        {Code::kWatchDegraded, root, failure.message + "; scrapes fail with 503", "", "Find what is moving them."});
  } else {
    out.push_back(AccessFinding(root, failure.message, failure, Code::kRootMissing));
  }
}

void CheckTree(const store::Store& store, Findings& out) {
  const store::RootChoice& root = store.root();
  const store::Options& options = store.options();
  std::vector<std::string> rivals;
  if (!root.also_live.empty()) rivals.push_back("also live: " + FirstFew(root.also_live));
  if (!root.untrusted.empty())
    rivals.push_back("passed over for their owner (see root_owner): " + FirstFew(root.untrusted));
  if (!rivals.empty()) {
    out.push_back({Code::kRootAmbiguous, options.layout.RootsText(),
                   fmt::format("serving {}; {}", root.path, Join(rivals, "; "))});
  }
  if (!root.stale.empty()) {
    out.push_back({Code::kStaleRuns, options.layout.RootsText(),
                   fmt::format("{} with no writer known to be alive: {}", Counted(root.stale.size(), "other run"),
                               FirstFew(root.stale))});
  }
  if (!root.restart_of.empty()) {
    out.push_back({Code::kEngineUnseen, root.path,
                   "it has no engine yet, and is taken for a restart of " + root.restart_of + ", whose engine is dead"});
  }
  for (const auto& [rank, error] : store.tree().folder_set().failures()) {
    out.push_back(AccessFinding(watch::RankName(rank), "cannot read " + error.message, error, Code::kRankMissing));
  }
  CheckUnusedDirectories(store, out);
  CheckIgnoredSites(store, out);
  if (const std::string& missed = store.tree().folder_set().missed_rank(); !missed.empty())
    out.push_back(LapseFinding(missed, "a listing found it, and no event had announced it"));
  std::size_t shards = 0;
  for (const store::Directory* directory : store.directories()) shards += directory->shards().size();
  if (IsNear(shards, options.limits.shards)) {
    out.push_back({Code::kLimitNear, options.layout.RootsText(),
                   fmt::format("{} of limits.shards ({})", shards, options.limits.shards), "",
                   "Run `multiproc-exporter compact`, or turn on compaction."});
  }
}

void CheckDirectory(const store::Directory& directory, const Limits& limits, Findings& out) {
  for (const store::Shard* shard : directory.troubled()) CheckTroubles(*shard, out);
  if (IsNear(directory.used_bytes(), limits.bytes_per_shard)) {
    for (const store::Shard* shard : directory.unfrozen()) {
      if (shard->troubles.any() || !IsNear(shard->used, limits.bytes_per_shard)) continue;
      out.push_back({Code::kLimitNear, PathOf(*shard),
                     fmt::format("{} of limits.bytes_per_shard ({})", HumanBytes(shard->used),
                                 HumanBytes(limits.bytes_per_shard))});
    }
  }
  CheckLiveness(directory, out);
  const watch::Folder& folder = directory.folder();
  if (folder.remote) {
    out.push_back({Code::kWatchDegraded, folder.path,
                   "a network or FUSE file system does not report other hosts' changes", "",
                   "Move the root to a local file system."});
  } else if (!folder.watch_lapse.empty()) {
    out.push_back(LapseFinding(folder.path, folder.watch_lapse));
  } else if (!folder.watched()) {
    out.push_back({Code::kWatchDegraded, folder.path, folder.watch_failure});
  }
}

void CheckDiskSpace(const store::Store& store, Findings& out) {
  // A large disk at 90% still has room for any number of shards.
  constexpr std::uint64_t kPlentyOfBytes = std::uint64_t{1} << 30;
  constexpr std::uint64_t kPlentyOfFiles = 100'000;
  std::set<std::uint64_t> devices;
  for (const store::Directory* directory : store.directories()) {
    const watch::Folder& folder = directory->folder();
    struct statvfs disk{};
    if (!devices.insert(folder.id.device).second || ::fstatvfs(folder.fd.get(), &disk) != 0) continue;
    const std::uint64_t free_bytes = disk.f_bavail * disk.f_frsize;
    if (disk.f_bavail * 10 < disk.f_blocks && free_bytes < kPlentyOfBytes) {
      out.push_back({Code::kDiskLow, folder.path,
                     fmt::format("{} free of {}", HumanBytes(free_bytes), HumanBytes(disk.f_blocks * disk.f_frsize))});
    } else if (disk.f_favail * 10 < disk.f_files && disk.f_favail < kPlentyOfFiles) {
      out.push_back({Code::kDiskLow, folder.path, fmt::format("{} inodes free of {}", disk.f_favail, disk.f_files)});
    }
  }
}

}  // namespace multiproc::findings
