#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "checks.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

using Holder = host::HostScan::Holder;

/// The scan may be old, or have caught a child between its fork and its exec.
bool StillWrites(const Holder& holder, const FileId& file) {
  return holder.writes && !host::HasEnded(holder.process) && host::Holds(holder.process.pid, file).value_or(false);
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
snapshot::Deletions FindDeleted(const snapshot::Snapshot& snapshot, const locate::DirectoryInfo& directory,
                                const host::HostScan& scan) {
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

Holdings CheckHolders(const snapshot::Snapshot& snapshot, const locate::DirectoryInfo& directory,
                      const host::HostScan& scan) {
  Holdings holdings{.deleted = FindDeleted(snapshot, directory, scan)};
  for (const snapshot::Shard* shard : snapshot.unfixed)
    CheckShared(*shard, scan.HoldersOf(shard->file.id), directory.path, holdings.shared);
  return holdings;
}

Findings FindRivalServers(const snapshot::Snapshot& snapshot, const std::string& directory) {
  if (snapshot.rank_label.name.empty()) return {};
  std::map<host::Identity, pid_t> programs;
  const auto program_of = [&](const host::Identity& writer) {
    const auto [known, is_new] = programs.try_emplace(writer);
    if (is_new) known->second = host::ProgramOf(writer).pid;
    return known->second;
  };
  boost::unordered_flat_map<std::uint32_t, host::Identity> first_writers;  // By slot.
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (!shard->process || !shard->is_gauge() || shard->name.mode.fold != Fold::kMostRecent) continue;
    for (const snapshot::Key* key : shard->entries.keys) {
      if (key->is_stub() || key->labels().empty()) continue;
      const host::Identity& first = first_writers.try_emplace(key->slot, *shard->process).first->second;
      if (first == *shard->process || program_of(first) == program_of(*shard->process)) continue;
      const auto [one, other] = std::minmax({program_of(first), program_of(*shard->process)});
      return {
          {Code::kSeveralServers, directory,
           fmt::format("the programs {} and {} both write the same series of {}", one, other, key->metric()->name)}};
    }
  }
  return {};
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
  finding.seen += "; the counts are kept, but live gauges are not";
  finding.special_remedy = "Find what clears the directory while it is in use, and give each service its own.";
}

}  // namespace multiproc::findings
