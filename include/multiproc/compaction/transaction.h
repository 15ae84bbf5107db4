#pragma once

#include <functional>
#include <string>
#include <vector>

#include "multiproc/compaction/archive_builder.h"
#include "multiproc/compaction/compactor.h"
#include "multiproc/compaction/workspace.h"
#include "multiproc/process/mapping_scan.h"

namespace multiproc::compaction {

/// Takes one batch through its two phases. A crash at any point leaves the same numbers on disk.
class Transaction {
 public:
  /// `step` is called once for each source in `Retire`, and twice in `Complete`.
  Transaction(const Workspace& workspace, Batch batch, Summary& summary, std::function<void()> step);

  /// Renames the sources, so that a writer who reuses an id starts a new file. They are still ordinary shards.
  Status Retire();
  /// Only after quiescence: folds those that still nobody has open, commits the archive, and removes them.
  /// `mappings`, taken since then, is for a workspace on overlayfs; else it is null.
  Status Complete(const Limits& limits, const process::MappingScan* mappings);
  bool needs_mappings() const { return workspace_.layered(); }
  /// Gives the sources their names back, unless the archive is committed.
  void Abandon();

 private:
  Status GiveBack(const Source& source);
  Status WriteArchive(const ArchiveBuilder& builder, const Limits& limits);
  Status RemoveSources(bool folded);

  const Workspace& workspace_;
  Batch batch_;
  Summary& summary_;
  std::function<void()> step_;
  std::string id_;
  std::vector<Source> retired_;
};

}  // namespace multiproc::compaction
