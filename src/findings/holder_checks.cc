#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "checks.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

using Holder = host::ProcessTable::Holder;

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
    std::error_code unreadable;
    // As /proc spells it for the writers too.
    const fs::path place = fs::read_symlink(PathTo(*seen.directory.fd), unreadable);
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
