#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/text.h"
#include "multiproc/shard/format.h"

namespace multiproc::findings {
namespace {

constexpr const char* kDiscoveryRemedy =
    "Run `multiproc-exporter discover` to list the services. discover.process chooses one, and root_owner names the "
    "user to trust.";

std::string FirstFew(std::vector<std::string> items) {
  constexpr std::size_t kShown = 3;
  const std::size_t total = items.size();
  items.resize(std::min(total, kShown));
  return Join(items, ", ") + (total > kShown ? fmt::format(" and {} more", total - kShown) : "");
}

void CheckUnusedDirectories(const service::Reading& reading, Findings& out) {
  const store::Refreshed& refreshed = reading.refreshed;
  for (const locate::DirectoryInfo* unused : refreshed.unused) {
    const Tally& shards = reading.counts.at(unused->id).shards;
    if (shards.total() == 0) continue;
    const auto served = std::ranges::find(refreshed.served, unused->rank, &locate::DirectoryInfo::rank);
    out.push_back(
        {"directory_ignored", unused->path,
         fmt::format("{} is served from {}, but also has {} here, {} with a live writer", RankName(unused->rank),
                     (*served)->path, Counted(shards.total(), "shard"), shards[Liveness::kAlive])});
    out.back().rank = unused->rank;
  }
}

void CheckIgnoredSites(const store::Overview& overview, Findings& out) {
  using enum locate::IgnoredSite::IgnoredFor;
  std::vector<std::string> over_limit;
  for (const auto& [site, reason, distrust] : overview.ignored) {
    if (reason == kOverLimit) {
      over_limit.push_back(site.path);
      continue;
    }
    Finding finding{.code = "directory_ignored", .subject = site.path, .rank = site.rank};
    const std::string rank = RankName(site.rank);
    if (reason == kUntrusted) {
      finding.seen = fmt::format("it is named like {}, but is passed over for its owner: {}", rank, distrust);
      finding.special_remedy =
          "If it is the application's, set root_owner to its user, or name the directory itself as a rank's dir in "
          "layout.ranks.";
    } else {
      finding.seen = fmt::format("it is named like {}, but layout.rank_dir is {}", rank,
                                 overview.options->layout.rank_dir.value_or(""));
      finding.special_remedy =
          "Remove layout.rank_dir, so that both layouts are found, or delete the directory if it is left from an "
          "earlier run.";
    }
    out.push_back(std::move(finding));
  }
  if (over_limit.empty()) return;
  out.push_back({"limit_exceeded", "ranks",
                 fmt::format("limits.ranks and the limit on descriptors allow {}; empty ones are left out first: {}",
                             overview.options->limits.ranks, FirstFew(std::move(over_limit))),
                 "", "Delete the directories that are not in use, or raise limits.ranks and LimitNOFILE."});
}

Finding LapseFinding(std::string subject, std::string seen) {
  return {"watch_degraded", std::move(subject), std::move(seen), "",
          "Something changes it where inotify cannot see, such as in a layer under an overlay. Move the root to a "
          "volume of its own, and restart the exporter."};
}

std::optional<Finding> CheckWatch(const locate::DirectoryInfo& directory) {
  if (directory.remote) {
    return Finding{"watch_degraded", directory.path,
                   "a network or FUSE file system does not report other hosts' changes", "",
                   "Move the root to a local file system."};
  }
  if (!directory.watch_lapse.empty()) return LapseFinding(directory.path, directory.watch_lapse);
  if (directory.watched()) return std::nullopt;
  return Finding{"watch_degraded", directory.path, directory.watch_failure};
}

void CheckChoice(const locate::RootChoice& root, const store::Options& options, Findings& out) {
  std::vector<std::string> rivals;
  if (!root.also_live.empty()) rivals.push_back("also live: " + FirstFew(root.also_live));
  if (!root.untrusted.empty())
    rivals.push_back("passed over for their owner (see root_owner): " + FirstFew(root.untrusted));
  if (!root.rival_of.empty()) rivals.push_back("it ran beside " + root.rival_of + ", which was served until it ended");
  if (!rivals.empty()) {
    out.push_back({"root_ambiguous", options.layout.RootsText(),
                   fmt::format("serving {}; {}", root.path.empty() ? "none" : root.path, Join(rivals, "; ")), "",
                   options.layout.discover ? kDiscoveryRemedy : ""});
  }
  if (!root.stale.empty()) {
    out.push_back({"stale_runs", options.layout.RootsText(),
                   fmt::format("{} with no writer known to be alive: {}", Counted(root.stale.size(), "other run"),
                               FirstFew(root.stale))});
  }
  if (!root.restart_of.empty()) {
    out.push_back(
        {"engine_unseen", root.path,
         "it has no engine yet, and is taken for a restart of " + root.restart_of + ", whose engine is dead"});
  }
}

void CheckDiskSpace(const store::Refreshed& refreshed, Findings& out) {
  // A large disk at 90% still has room for any number of shards.
  constexpr std::uint64_t kPlentyOfBytes = std::uint64_t{1} << 30;
  constexpr std::uint64_t kPlentyOfFiles = 100'000;
  std::set<std::uint64_t> devices;
  for (const locate::DirectoryInfo* directory : refreshed.served) {
    struct statvfs disk{};
    if (!devices.insert(directory->file.device).second || ::fstatvfs(directory->fd->get(), &disk) != 0) continue;
    const std::uint64_t free_bytes = disk.f_bavail * disk.f_frsize;
    if (disk.f_bavail * 10 < disk.f_blocks && free_bytes < kPlentyOfBytes) {
      out.push_back({"disk_low", directory->path,
                     fmt::format("{} free of {}", HumanBytes(free_bytes), HumanBytes(disk.f_blocks * disk.f_frsize))});
    } else if (disk.f_favail * 10 < disk.f_files && disk.f_favail < kPlentyOfFiles) {
      out.push_back({"disk_low", directory->path, fmt::format("{} inodes free of {}", disk.f_favail, disk.f_files)});
    }
  }
}

/// Looks below the root, without following a link. It is bounded, since the root may be any directory.
class FolderSearch {
 public:
  FolderSearch(const store::Overview& overview, Findings& out) : out_(out) {
    for (const locate::DirectoryInfo& directory : overview.directories) known_.insert(directory.file);
    for (const locate::IgnoredSite& ignored : overview.ignored) {
      if (const auto status = StatLink(ignored.site.path)) known_.insert(OpenDirectoryId(status->id));
    }
  }

  void Search(int parent, const std::string& name, const std::string& path, int depth) {
    constexpr int kDeepest = 3;
    const auto status = StatLink(name, parent);
    if (!status || !S_ISDIR(status->mode)) return;
    const bool is_known = known_.contains(OpenDirectoryId(status->id));
    if (is_known && status->links == 2) return;  // It has no folder.
    const auto folder = OpenEntry(parent, name);
    if (!folder) return;
    std::size_t shards = 0;
    std::ignore = ForEachEntry(*folder, [&](const DirectoryEntry& entry) {
      if (shard::ParseName(entry.name)) {
        ++shards;
      } else if (depth < kDeepest && --names_left_ > 0) {
        Search(folder->get(), entry.name, path + '/' + entry.name, depth + 1);
      }
      return names_left_ > 0;
    });
    if (is_known || shards == 0) return;
    out_.push_back(
        {"directory_ignored", path,
         fmt::format("it is below the root and has {}, but is no rank's directory", Counted(shards, "shard")), "",
         "To serve it, list it in layout.ranks, as in [{rank: 0, dir: FOLDER}]; /metrics/combined then adds "
         "them all up. Or give it an exporter of its own."});
  }

 private:
  Findings& out_;
  std::set<FileId> known_;
  int names_left_ = 10'000;
};

}  // namespace

Finding AccessFinding(std::string subject, std::string seen, const Error& error, Code otherwise) {
  if (error.cause == Cause::kExhausted) {
    return {"limit_exceeded", std::move(subject), std::move(seen), "",
            "Raise the exporter's limit on descriptors (LimitNOFILE) or memory."};
  }
  return {error.cause == Cause::kDenied ? Code("permission_denied") : otherwise, std::move(subject), std::move(seen)};
}

void CheckFailure(const store::Refreshed& refreshed, Findings& out) {
  const Error& failure = refreshed.status.error();
  const std::string root = refreshed.overview->options->layout.RootsText();
  if (failure.cause == Cause::kTooLarge) {
    out.push_back({"limit_exceeded", root, failure.message + "; scrapes fail with 503", "",
                   "Raise limits.shards, and run `multiproc-exporter compact`."});
  } else if (failure.cause == Cause::kUntrusted) {
    out.push_back({"root_missing", root, failure.message, "",
                   "If it is the application's, set root to the directory itself, or give the link to the superuser."});
  } else if (failure.cause == Cause::kKeepsChanging) {
    out.push_back(
        {"watch_degraded", root, failure.message + "; scrapes fail with 503", "", "Find what is moving them."});
  } else if (refreshed.overview->options->layout.discover && refreshed.overview->root.empty()) {
    out.push_back({"root_missing", root, failure.message, "", kDiscoveryRemedy});
    if (!refreshed.choice->also_live.empty()) CheckChoice(*refreshed.choice, *refreshed.overview->options, out);
  } else {
    out.push_back(AccessFinding(root, failure.message, failure, "root_missing"));
  }
}

void CheckTree(const service::Reading& reading, Findings& out) {
  const store::Overview& overview = *reading.refreshed.overview;
  const store::Options& options = *overview.options;
  CheckChoice(*reading.refreshed.choice, options, out);
  for (const auto& [rank, error] : overview.failures)
    out.emplace_back(AccessFinding(RankName(rank), "cannot read " + error.message, error, "rank_missing")).rank = rank;
  CheckUnusedDirectories(reading, out);
  CheckIgnoredSites(overview, out);
  CheckDiskSpace(reading.refreshed, out);
  if (!overview.missed_rank.empty())
    out.push_back(LapseFinding(overview.missed_rank, "a listing found it, and no event had announced it"));
  std::size_t shards = 0;
  for (const locate::DirectoryInfo* directory : reading.refreshed.served) {
    if (std::optional<Finding> finding = CheckWatch(*directory))
      out.emplace_back(std::move(*finding)).rank = directory->rank;
    shards += reading.counts.at(directory->id).shards.total();
  }
  if (const std::size_t used = reading.refreshed.memory_used; IsNear(used, options.limits.memory)) {
    out.push_back({"limit_near", "memory",
                   fmt::format("about {} of limits.memory ({})", HumanBytes(used), HumanBytes(options.limits.memory))});
  }
  if (IsNear(shards, options.limits.shards)) {
    out.push_back({"limit_near", options.layout.RootsText(),
                   fmt::format("{} of limits.shards ({})", shards, options.limits.shards), "",
                   "Run `multiproc-exporter compact`, or turn on compaction."});
  }
}

void CheckFolders(const store::Overview& overview, Findings& out) {
  if (overview.directories.empty() || overview.directories.front().rank) return;
  const locate::DirectoryInfo& root = overview.directories.front();
  FolderSearch(overview, out).Search(root.fd->get(), ".", root.path, 0);
}

}  // namespace multiproc::findings
