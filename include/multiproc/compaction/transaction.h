#pragma once

#include <functional>
#include <string>
#include <vector>

#include "multiproc/compaction/archive_builder.h"
#include "multiproc/compaction/compactor.h"
#include "multiproc/compaction/workspace.h"
#include "multiproc/host/openers.h"

namespace multiproc::compaction {

bool IsFull(const Error& error);
std::string NewBatchId();
std::string RetiredName(const FoldedShard& source, const std::string& batch);

/// Takes one batch through its two phases. A crash at any point leaves the same numbers on disk.
class Transaction {
 public:
  /// `step` is called once for each source in `Retire`, and twice in `Complete`.
  Transaction(const Workspace& workspace, Batch batch, Summary& summary, std::function<void()> step);

  /// Makes an empty archive if there is none, so that a wipe that lists the directory from now on has its name.
  /// Returns whether it made one.
  Result<bool> Anchor();
  /// Renames the sources, so that a writer who reuses an id starts a new file. They are still ordinary shards.
  Status Retire();
  /// Only after quiescence: folds those that still nobody has open, commits the archive, and removes them.
  /// `mappings`, taken since then, is for a workspace on overlayfs; else it is null.
  Status Complete(const Limits& limits, const host::MappingScan* mappings);
  bool needs_mappings() const { return workspace_.layered(); }
  /// Undoes what has not been completed: the sources get their names back, and an empty archive goes.
  void Abandon();

 private:
  Status GiveBack(const FoldedShard& source);
  /// Gives back each source that is in use, or that `take` refuses.
  Status Recheck(const host::MappingScan* mappings,
                 const std::function<Result<bool>(const UniqueFd&, const FoldedShard&)>& take);
  Status Fold(const Limits& limits, const host::MappingScan* mappings);
  Result<std::string> Gather(const Limits& limits, const host::MappingScan* mappings);
  Status WriteArchive(const std::string& bytes, std::size_t deleted);
  Status RemoveSources(bool folded);
  void NoteArchive(std::uint64_t allocated);
  bool IsWiped() const;
  Status FinishWipe();

  // These make room for the draft on a full file system. Each returns whether it has got anywhere.
  bool MakeRoom(std::uint64_t bytes, std::size_t least_shards);
  bool TrimSources();
  bool PromoteSource();
  bool AppendSources(std::uint64_t bytes, std::size_t least_shards);

  const Workspace& workspace_;
  Batch batch_;
  Summary& summary_;
  std::function<void()> step_;
  std::string id_;
  std::vector<FoldedShard> retired_;
  std::uint64_t archive_allocated_ = 0;  ///< As the summary has it.
  bool is_trimmed_ = false;
  bool is_anchor_empty_ = false;
  bool has_written_ = false;
};

}  // namespace multiproc::compaction
