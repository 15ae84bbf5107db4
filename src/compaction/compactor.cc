#include "multiproc/compaction/compactor.h"

#include <list>

#include "multiproc/compaction/quiescence.h"
#include "multiproc/compaction/transaction.h"
#include "multiproc/service/service.h"

namespace multiproc::compaction {
namespace {

using Workspaces = std::map<FileId, Workspace>;
using Batches = std::vector<std::pair<FileId, Batch>>;

bool Succeeded(const Status& status, Summary& summary) {
  if (!status) summary.errors.push_back(status.error().message);
  return static_cast<bool>(status);
}

Workspaces LockAll(const store::Store& store, Summary& summary) {
  Workspaces workspaces;
  for (const store::Directory* directory : store.directories()) {
    if (directory->shards().empty() || !IsConfined(directory->folder(), store.root().path)) continue;
    auto workspace = Workspace::Lock(directory->folder());
    if (Succeeded(workspace ? Status() : workspace.error(), summary))
      workspaces.emplace(directory->folder().id, std::move(*workspace));
  }
  return workspaces;
}

/// A directory that cannot be recovered is given up: a new seal would uncover what the old one hides.
void RecoverAll(const store::Store& store, Workspaces& workspaces, Summary& summary) {
  for (const store::Directory* directory : store.directories()) {
    const auto workspace = workspaces.find(directory->folder().id);
    if (workspace == workspaces.end()) continue;
    const auto removed = workspace->second.Recover(*directory);
    if (Succeeded(removed ? Status() : removed.error(), summary)) {
      summary.removed += *removed;
    } else {
      workspaces.erase(workspace);
    }
  }
}

/// Reads the service, and plans for the directories that it could lock. A dry run locks none.
Batches Prepare(const config::Config& config, bool dry_run, Workspaces& workspaces, Summary& summary) {
  service::Service service(config);
  const auto refresh = [&] { return Succeeded(service.Refresh(store::Depth::kValues), summary); };
  if (!refresh()) return {};
  if (!dry_run) {
    workspaces = LockAll(service.store(), summary);
    if (!refresh()) return {};
    RecoverAll(service.store(), workspaces, summary);
    if (!refresh()) return {};
  }
  for (const auto& [rank, error] : service.store().tree().folder_set().failures())
    summary.errors.push_back("cannot read " + error.message);

  Batches batches;
  const merge::View& all = service.merger().Plan({});
  for (const merge::RankMerge* rank : service.merger().ranks()) {
    const watch::Folder& folder = rank->directory().folder();
    if (rank->directory().shards().empty()) continue;
    if (!workspaces.contains(folder.id) && !IsConfined(folder, service.store().root().path)) {
      summary.left_alone["behind a link that leads out of the root"] += rank->directory().shards().size();
    } else if (dry_run || workspaces.contains(folder.id)) {
      Plan plan = MakePlan(*rank, all, config.rules, NamesIn(folder));
      for (const auto& [reason, shards] : plan.left_alone) summary.left_alone[reason] += shards;
      for (Batch& batch : plan.batches) batches.emplace_back(folder.id, std::move(batch));
    }
  }
  return batches;
}

void Foresee(const Batch& batch, Summary& summary) {
  for (const Source& source : batch.sources) summary.bytes_freed += static_cast<std::int64_t>(source.file.allocated);
  (batch.archive_name.empty() ? summary.removed : summary.folded) += batch.sources.size();
  if (batch.archive_name.empty()) return;
  ++summary.archives_written;
  summary.archives_created += batch.old_archive ? 0 : 1;
  summary.bytes_freed -=
      static_cast<std::int64_t>(batch.archive_bytes - (batch.old_archive ? batch.old_archive->used : 0));
}

}  // namespace

Summary Compact(const config::Config& config, const Options& options) {
  Summary summary;
  Workspaces workspaces;
  Batches batches = Prepare(config, options.dry_run, workspaces, summary);
  if (options.dry_run) {
    for (const auto& [folder, batch] : batches) Foresee(batch, summary);
    return summary;
  }

  std::size_t done = 0;
  std::size_t steps = 0;
  for (const auto& [folder, batch] : batches) steps += 3 * batch.sources.size();
  std::list<Transaction> transactions;
  for (auto& [folder, batch] : batches) {
    Transaction& transaction = transactions.emplace_back(workspaces.at(folder), std::move(batch), summary,
                                                         [&] { options.progress(++done, steps); });
    if (options.stop.stop_requested() || !Succeeded(transaction.Retire(), summary)) {
      transaction.Abandon();
      transactions.pop_back();
    }
  }
  const bool quiet = !transactions.empty() && Succeeded(AwaitQuiescence(options.stop), summary);
  for (Transaction& transaction : transactions) {
    if (!quiet || options.stop.stop_requested() || !Succeeded(transaction.Complete(config.limits), summary))
      transaction.Abandon();
  }
  return summary;
}

}  // namespace multiproc::compaction
