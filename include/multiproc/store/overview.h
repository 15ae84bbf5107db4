#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "multiproc/locate/directory.h"
#include "multiproc/locate/root_chooser.h"
#include "multiproc/locate/site_finder.h"
#include "multiproc/snapshot/snapshot.h"
#include "multiproc/store/deletion_log.h"
#include "multiproc/store/options.h"

namespace multiproc::store {

/// Which directories make up the service at one moment. It never changes, and keeps them open.
struct Overview {
  std::shared_ptr<const Options> options;
  std::string root;                                ///< Empty if the configured roots name none.
  std::vector<locate::DirectoryInfo> directories;  ///< By rank. A rank may have more than one.
  std::map<RankId, Error> failures;                ///< The sites that exist, or may, but could not be opened.
  std::vector<locate::IgnoredSite> ignored;
  std::string missed_rank;  ///< A rank's directory that appeared without an event, if any did.
  Status status;            ///< Whether the root could be listed whole.

  bool has_rank_directories() const { return !directories.empty() && directories.back().rank; }
  bool may_split_root() const { return options->splits_ranks && !has_rank_directories(); }
  /// Whether there are ranks, other than any from a label.
  bool has_ranks() const {
    return has_rank_directories() || !options->layout.expected.empty() ||
           failures.size() > failures.count(std::nullopt);
  }
};

/// How a refresh ended.
struct Refreshed {
  /// After an error nothing may be served: the root is missing or unreadable, or could not be read whole.
  Status status;
  std::shared_ptr<const Overview> overview;
  std::shared_ptr<const locate::RootChoice> choice;
  /// Of the overview's directories that the refresh covered: the root's own first, then one for each rank.
  std::vector<const locate::DirectoryInfo*> served;
  /// Those that are not served because their rank has another in use.
  std::vector<const locate::DirectoryInfo*> unused;
  /// By path: the directories that were deleted under their writers, and are not served.
  std::map<std::string, Deletions> deleted;
  /// For a rank or root that has lost its directory or its series: a process of it that runs on.
  std::map<RankId, pid_t> running_on;
  std::shared_ptr<const host::ProcessTable> processes;  ///< Null if the host has not been looked at.
  bool ranks_from_label = false;
  bool root_changed = false;    ///< This is the first refresh to end with this root.
  bool resumed = false;         ///< What an earlier daemon saved has turned out to be of this run.
  std::size_t memory_used = 0;  ///< As the `MemoryBudget` reckons it.

  // Counts since the store was made.
  std::uint64_t changes = 0;  ///< Of anything but values.
  std::uint64_t probes = 0;
  std::uint64_t overflows = 0;
};

}  // namespace multiproc::store
