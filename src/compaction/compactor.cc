#include "multiproc/compaction/compactor.h"

#include <list>
#include <thread>

#include "multiproc/base/heap.h"
#include "multiproc/compaction/transaction.h"
#include "multiproc/host/openers.h"
#include "multiproc/service/views.h"

namespace multiproc::compaction {
namespace {

using locate::DirectoryId;
using Workspaces = std::map<DirectoryId, Workspace>;
using Batches = std::vector<std::pair<DirectoryId, Batch>>;

bool Succeeded(const Status& status, Summary& summary) {
  if (!status) summary.errors.push_back(status.error().message);
  return static_cast<bool>(status);
}

Status LockAll(service::Service& service, WipeWatch& wipes, Workspaces& workspaces, Summary& summary) {
  const service::Reading reading = service.Read();
  if (!reading.status()) return reading.status();
  for (const locate::DirectoryInfo* directory : reading.refreshed.served) {
    if (reading.counts.at(directory->id).shards.total() == 0 ||
        !IsConfined(*directory, reading.refreshed.overview->root))
      continue;
    auto workspace = Workspace::Lock(*directory, wipes);
    if (Succeeded(workspace ? Status() : workspace.error(), summary))
      workspaces.emplace(directory->id, std::move(*workspace));
  }
  return {};
}

/// A directory that cannot be recovered is given up: a new seal would uncover what the old one hides.
Status RecoverAll(service::Service& service, Workspaces& workspaces, Summary& summary) {
  std::map<DirectoryId, Leftovers> leftovers;
  const service::Reading reading = service.Read(
      {}, [&](const service::RankInHand& seen) { leftovers[seen.directory.id] = FindLeftovers(seen.snapshot); });
  if (!reading.status()) return reading.status();
  std::erase_if(workspaces, [&](const auto& workspace) {
    const auto found = leftovers.find(workspace.first);
    if (found == leftovers.end() || !Succeeded(workspace.second.Recover(found->second), summary)) return true;
    summary.removed += found->second.to_remove.size();
    return false;
  });
  return {};
}

/// A directory's plan needs the conflicts among all ranks, which are known only once all have been read. So if a
/// reading shows one that its plans did not allow for, they are made again.
service::Reading PlanAll(service::Service& service, std::map<DirectoryId, Plan>& plans) {
  service::Views views;
  for (std::set<std::string> contested;;) {
    service::Reading reading = service.Read({}, [&](const service::RankInHand& seen) {
      plans[seen.directory.id] =
          MakePlan(seen.snapshot, *seen.rank.plan, contested, NamesIn(seen.directory), seen.config);
    });
    const std::size_t allowed_for = contested.size();
    if (reading.status()) contested.merge(ContestedNames(views.Plan(reading, {})));
    if (contested.size() == allowed_for) return reading;
  }
}

/// Reads the service, and plans for the directories that it could lock. A dry run locks none.
Batches Prepare(service::Service& service, bool dry_run, WipeWatch& wipes, Workspaces& workspaces, Summary& summary) {
  if (!dry_run && !(Succeeded(LockAll(service, wipes, workspaces, summary), summary) &&
                    Succeeded(RecoverAll(service, workspaces, summary), summary)))
    return {};
  std::map<DirectoryId, Plan> plans;
  const service::Reading reading = PlanAll(service, plans);
  if (!Succeeded(reading.status(), summary)) return {};
  const store::Overview& overview = *reading.refreshed.overview;
  for (const auto& [rank, error] : overview.failures) summary.errors.push_back("cannot read " + error.message);

  summary.untrusted = reading.refreshed.choice->untrusted;
  for (const locate::IgnoredSite& site : overview.ignored) {
    if (site.reason == locate::IgnoredSite::IgnoredFor::kUntrusted) summary.untrusted.push_back(site.distrust);
  }
  Batches batches;
  for (const locate::DirectoryInfo* directory : reading.refreshed.served) {
    const std::size_t shards = reading.counts.at(directory->id).shards.total();
    if (shards == 0) continue;
    if (!workspaces.contains(directory->id) && !IsConfined(*directory, overview.root)) {
      summary.left_alone["behind a link that leads out of the root"] += shards;
    } else if (dry_run || workspaces.contains(directory->id)) {
      Plan& plan = plans.at(directory->id);
      for (const auto& [reason, count] : plan.left_alone) summary.left_alone[reason] += count;
      for (Batch& batch : plan.batches) batches.emplace_back(directory->id, std::move(batch));
    }
  }
  return batches;
}

void Foresee(const Batch& batch, Summary& summary) {
  for (const FoldedShard& source : batch.sources)
    summary.bytes_freed += static_cast<std::int64_t>(source.file.allocated);
  (batch.archive_name.empty() ? summary.removed : summary.folded) += batch.sources.size();
  if (batch.archive_name.empty()) return;
  ++summary.archives_written;
  summary.archives_created += batch.old_archive ? 0 : 1;
  summary.bytes_freed -=
      static_cast<std::int64_t>(batch.archive_bytes - (batch.old_archive ? batch.old_archive->used : 0));
}

/// Turns off what is served but is not on disk: deleted shards, process metrics and ranks from a label.
config::Config WithoutExtras(config::Config config) {
  config.ChangeWithChoices(
      [](config::Config& one) { one.keep_deleted = one.application_usage = one.splits_ranks = false; });
  return config;
}

/// Returns whether a batch failed for lack of room.
bool CarryOut(Batches batches, const Workspaces& workspaces, const Limits& limits, const RunOptions& options,
              Summary& summary) {
  std::size_t done = 0;
  std::size_t steps = 0;
  for (const auto& [directory, batch] : batches) steps += 3 * batch.sources.size();
  std::list<Transaction> transactions;
  for (auto& [directory, batch] : batches) {
    transactions.emplace_back(workspaces.at(directory), std::move(batch), summary,
                              [&] { options.progress(std::min(++done, steps), steps); });
  }

  bool has_new_anchor = false;
  std::erase_if(transactions, [&](Transaction& transaction) {
    const Result<bool> is_new = transaction.Anchor();
    has_new_anchor = has_new_anchor || (is_new && *is_new);
    return !Succeeded(is_new ? Status() : is_new.error(), summary);
  });
  // A wipe that listed the directory before the anchors were made gets the time to finish.
  if (has_new_anchor) std::this_thread::sleep_for(std::chrono::milliseconds(200));

  std::erase_if(transactions, [&](Transaction& transaction) {
    if (!options.stop.stop_requested() && Succeeded(transaction.Retire(), summary)) return false;
    transaction.Abandon();
    return true;
  });

  const bool quiet = !transactions.empty() && Succeeded(host::AwaitQuiescence(options.stop), summary);
  std::optional<host::MappingScan> scan;
  bool lacks_room = false;
  for (Transaction& transaction : transactions) {
    if (quiet && !options.stop.stop_requested()) {
      const host::MappingScan* mappings = nullptr;
      if (transaction.needs_mappings()) mappings = scan ? &*scan : &scan.emplace();
      const Status completed = transaction.Complete(limits, mappings);
      if (!Succeeded(completed, summary) && IsFull(completed.error())) lacks_room = true;
    }
    transaction.Abandon();
  }
  return lacks_room;
}

/// Adds to the counts in `summary`, and replaces its errors and `left_alone`. Returns whether a batch lacked room.
bool CompactOnce(const config::Config& config, const RunOptions& options, Summary& summary) {
  WipeWatch wipes;
  Workspaces workspaces;
  Batches batches;
  // In the daemon, serving comes first: compaction has most of what that leaves.
  Limits limits = config.limits;
  limits.memory = (limits.memory - std::min(limits.memory, heap::InUse())) / 4 * 3;
  {
    service::Service service(WithoutExtras(config), {}, limits.memory);
    Succeeded(service.memory().Run([&] {
      workspaces.clear();
      summary.left_alone.clear();
      summary.errors.clear();
      batches = Prepare(service, options.dry_run, wipes, workspaces, summary);
    }),
              summary);
  }
  if (!options.dry_run) return CarryOut(std::move(batches), workspaces, limits, options, summary);
  for (const auto& [directory, batch] : batches) Foresee(batch, summary);
  return false;
}

}  // namespace

Summary Compact(const config::Config& config, const RunOptions& options) {
  Summary summary;
  // A later batch may have made room for an earlier one.
  if (CompactOnce(config, options, summary) && summary.folded + summary.removed > 0)
    CompactOnce(config, options, summary);
  return summary;
}

}  // namespace multiproc::compaction
