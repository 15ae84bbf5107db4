#include <algorithm>
#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "checks.h"
#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

using Holder = host::ProcessTable::Holder;

void CheckTroubles(const snapshot::Snapshot& snapshot, const std::string& directory, const Limits& limits,
                   Findings& out) {
  for (const snapshot::Shard* shard : snapshot.troubled) {
    const std::string path = directory + '/' + shard->file_name;
    const snapshot::Troubles& troubles = shard->troubles;
    if (troubles.access)
      out.push_back(
          AccessFinding(path, "cannot read it: " + troubles.access->Reason(), *troubles.access, "shard_damaged"));
    if (!troubles.damage.empty()) out.push_back({"shard_damaged", path, troubles.damage});
    if (!troubles.excess.empty()) out.push_back({"limit_exceeded", path, troubles.excess});
    if (troubles.crowded_out) {
      out.push_back({"limit_exceeded", path,
                     fmt::format("it has families for which limits.families ({}) or limits.memory ({}) leaves no room",
                                 limits.families, HumanBytes(limits.memory))});
    }
  }
  if (IsNear(snapshot.metrics.size(), limits.families)) {
    out.push_back(
        {"limit_near", directory, fmt::format("{} of limits.families ({})", snapshot.metrics.size(), limits.families)});
  }
  if (!IsNear(snapshot.used_bytes, limits.bytes_per_shard)) return;
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (shard->troubles.any() || !IsNear(shard->used, limits.bytes_per_shard)) continue;
    out.push_back({"limit_near", directory + '/' + shard->file_name,
                   fmt::format("{} of limits.bytes_per_shard ({})", HumanBytes(shard->used),
                               HumanBytes(limits.bytes_per_shard))});
  }
}

void CheckLiveness(const snapshot::Snapshot& snapshot, const std::string& directory, Findings& out) {
  const std::size_t unknown = snapshot.shard_tally[Liveness::kUnknown];
  if (unknown == 0) return;
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (shard->evidence == Evidence::kDisabled) return;
    if (shard->liveness != Liveness::kUnknown || shard->evidence == Evidence::kNotProbed) continue;
    Finding finding{"liveness_unknown", directory};
    if (shard->evidence == Evidence::kRemote) {
      finding.seen = "it is on a network or FUSE file system, where writers may be on other hosts";
      finding.special_remedy = "Move the root to a local file system, such as a tmpfs under /run.";
    } else if (shard->leases_unsupported) {
      finding.seen =
          "the kernel or the file system has no leases, as under gVisor, and /proc does not show every writer";
      finding.special_remedy =
          "Use a kernel that has leases, with fs.leases-enable set to 1, or set liveness to none and have the "
          "application call mark_process_dead.";
    } else {
      finding.seen = fmt::format("no lease is allowed on {}, which belong to {}; the exporter runs as {}",
                                 Counted(unknown, "shard"), UserName(shard->file.owner), UserName(::geteuid()));
    }
    out.push_back(std::move(finding));
    return;
  }
}

std::set<pid_t> WritersAmong(std::span<const Holder> holders) {
  std::set<pid_t> pids;
  for (const Holder& holder : holders) {
    if (holder.shard.writes) pids.insert(holder.process.identity.pid);
  }
  return pids;
}

/// Those that writers hold, and that are not kept.
store::Deletions FindDeleted(const service::RankInHand& seen, const host::ProcessTable& table) {
  namespace fs = std::filesystem;
  store::Deletions found;
  for (const auto& [file, holders] : table.holders) {
    const host::HeldShard& held = holders.front().shard;
    if (!held.deleted || file.device != seen.directory.file.device || WritersAmong(holders).empty()) continue;
    // As /proc spells it for the writers too.
    const fs::path place = LinkTarget(PathTo(*seen.directory.fd));
    const fs::path path = held.path.substr(0, held.path.rfind(" (deleted)"));
    const auto name = shard::ParseName(path.filename().string());
    const auto is_it = [&](const snapshot::Shard* shard) { return shard->file.id == held.file; };
    if (path.parent_path() != place || !name || name->mode.live || std::ranges::any_of(seen.snapshot.shards, is_it))
      continue;
    found.in_use = ++found.count;
    found.example = std::max(found.example, path.filename().string());
  }
  return found;
}

/// The program that a process works for. 0 if the table is older than the process.
pid_t ProgramOf(const host::Identity& writer, const host::ProcessTable& table) {
  const host::Process* program = table.Find(writer);
  for (const host::Process* ancestor : table.AncestorsOf(writer)) {
    if (program->origin == host::Process::Origin::kProgram) break;
    program = ancestor;
  }
  return program != nullptr ? program->identity.pid : 0;
}

/// Whether separate servers set the same gauge of a rank, in a directory whose ranks come from a label.
void CheckRivalServers(const service::RankInHand& seen, const host::ProcessTable& table, Findings& out) {
  boost::unordered_flat_map<std::uint32_t, pid_t> first_programs;  // By slot.
  for (const snapshot::Shard* shard : seen.snapshot.unfixed) {
    if (!shard->process || !shard->is_gauge() || shard->name.mode.fold != Fold::kMostRecent) continue;
    const pid_t program = ProgramOf(*shard->process, table);
    for (const snapshot::Key* key : shard->entries.keys) {
      if (program == 0 || key->is_stub() || (key->labels().empty() && !key->metric()->rank)) continue;
      const pid_t first = first_programs.try_emplace(key->slot, program).first->second;
      if (first == program) continue;
      out.push_back({"several_servers", seen.directory.path,
                     fmt::format("the programs {} and {} both write the same series of {}", std::min(first, program),
                                 std::max(first, program), key->metric()->name)});
      return;
    }
  }
}

}  // namespace

void CheckShards(const service::RankInHand& seen, Findings& out) {
  CheckTroubles(seen.snapshot, seen.directory.path, seen.config.limits, out);
  CheckLiveness(seen.snapshot, seen.directory.path, out);
}

void CheckHolders(const service::RankInHand& seen, const host::ProcessTable* table, Findings& out) {
  CheckDeletions(*seen.deletions, table != nullptr ? FindDeleted(seen, *table) : store::Deletions(),
                 seen.directory.path, out);
  if (table == nullptr) return;
  for (const snapshot::Shard* shard : seen.snapshot.unfixed) {
    if (const std::set<pid_t> pids = WritersAmong(table->HoldersOf(shard->file.id)); pids.size() > 1) {
      out.push_back({"shard_shared", seen.directory.path + '/' + shard->file_name,
                     fmt::format("the processes {} all write to it", fmt::join(pids, ", "))});
    }
  }
  if (!seen.config.ranks_from_label.empty()) CheckRivalServers(seen, *table, out);
}

void CheckDeletions(const store::Deletions& seen, const store::Deletions& held, const std::string& directory,
                    Findings& out) {
  const store::Deletions& worst = held.count > 0 && (seen.count == 0 || seen.all_kept) ? held : seen;
  if (worst.count == 0) return;
  std::string text = worst.count == 1 ? worst.example + " was deleted"
                                      : fmt::format("{} shards were deleted, such as {}", worst.count, worst.example);
  if (worst.in_use > 0) text += worst.count == 1 ? ", and its writer runs on" : ", whose writer runs on";
  Finding& finding = out.emplace_back(Finding{"shard_deleted", directory, std::move(text)});
  if (!worst.all_kept) return;
  finding.seen += "; the counts are kept, but live gauges are not";
  finding.special_remedy = "Find what clears the directory while it is in use, and give each service its own.";
}

}  // namespace multiproc::findings
