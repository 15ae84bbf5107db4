#include <algorithm>
#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "checks.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

using Holder = process::HostScan::Holder;

/// The scan may be old, or have caught a child between its fork and its exec.
bool StillWrites(const Holder& holder, const FileId& file) {
  return holder.writes && !process::HasEnded(holder.process) &&
         process::Holds(holder.process.pid, file).value_or(false);
}

void CheckShared(const snapshot::Shard& shard, std::span<const Holder> holders, const std::string& directory,
                 Findings& out) {
  if (std::ranges::count_if(holders, &Holder::writes) < 2) return;
  std::set<pid_t> pids;
  for (const Holder& holder : holders) {
    if (StillWrites(holder, shard.file.id)) pids.insert(holder.process.pid);
  }
  if (pids.size() < 2) return;
  out.push_back({Code::kShardShared, directory + '/' + shard.file_name,
                 fmt::format("the processes {} all write to it", fmt::join(pids, ", "))});
}

/// Those that writers hold, and that are not kept.
snapshot::Deletions FindDeleted(const snapshot::Snapshot& snapshot, const watch::DirectoryInfo& directory,
                                const process::HostScan& scan) {
  namespace fs = std::filesystem;
  std::error_code unreadable;
  // As /proc spells it for the writers too.
  const fs::path place = fs::read_symlink(PathTo(*directory.fd), unreadable);
  snapshot::Deletions found;
  for (const auto& [file, holders] : scan.holders) {
    if (!holders.front().deleted || file.device != directory.file.device) continue;
    const fs::path path = holders.front().path.substr(0, holders.front().path.rfind(" (deleted)"));
    const auto name = shard::ParseName(path.filename().string());
    if (path.parent_path() != place || !name || name->mode.live ||
        std::ranges::any_of(snapshot.unfixed, [&](const snapshot::Shard* shard) { return shard->file.id == file; }) ||
        std::ranges::none_of(holders, [&](const Holder& holder) { return StillWrites(holder, file); }))
      continue;
    found.in_use = ++found.count;
    found.example = std::max(found.example, path.filename().string());
  }
  return found;
}

}  // namespace

Holdings CheckHolders(const snapshot::Snapshot& snapshot, const watch::DirectoryInfo& directory,
                      const process::HostScan& scan) {
  Holdings holdings{.deleted = FindDeleted(snapshot, directory, scan)};
  for (const snapshot::Shard* shard : snapshot.unfixed)
    CheckShared(*shard, scan.HoldersOf(shard->file.id), directory.path, holdings.shared);
  return holdings;
}

void CheckDeletions(const snapshot::Deletions& seen, const snapshot::Deletions& held, const std::string& directory,
                    Findings& out) {
  const snapshot::Deletions& worst = held.count > 0 && (seen.count == 0 || seen.all_kept) ? held : seen;
  if (worst.count == 0) return;
  std::string text = worst.count == 1 ? worst.example + " was deleted"
                                      : fmt::format("{} shards were deleted, such as {}", worst.count, worst.example);
  if (worst.in_use > 0) text += worst.count == 1 ? ", and its writer runs on" : ", whose writer runs on";
  Finding& finding = out.emplace_back(Code::kShardDeleted, directory, std::move(text));
  if (!worst.all_kept) return;
  finding.seen += "; the counts are kept, but only until the exporter stops";
  finding.special_remedy =
      "Delete shards only once all their writers have ended, and use `multiproc-exporter compact` to free space.";
}

}  // namespace multiproc::findings
