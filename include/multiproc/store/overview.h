#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "multiproc/locate/directory.h"
#include "multiproc/locate/site_finder.h"
#include "multiproc/snapshot/snapshot.h"
#include "multiproc/store/options.h"
#include "multiproc/store/root_chooser.h"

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
};

/// How a refresh ended.
struct Refreshed {
  /// After an error nothing may be served: the root is missing or unreadable, or could not be read whole.
  Status status;
  std::shared_ptr<const Overview> overview;
  std::shared_ptr<const RootChoice> choice;
  /// Of the overview's directories that the refresh covered: the root's own first, then one for each rank.
  std::vector<const locate::DirectoryInfo*> served;
  /// Those that are not served because their rank has another in use.
  std::vector<const locate::DirectoryInfo*> unused;
  /// By path: the directories that were deleted under their writers, and are not served.
  std::map<std::string, snapshot::Deletions> deleted;
  bool root_changed = false;    ///< This is the first refresh to end with this root.
  bool resumed = false;         ///< What an earlier daemon saved has turned out to be of this run.
  std::size_t memory_used = 0;  ///< As the `MemoryBudget` reckons it.

  // Counts since the store was made.
  std::uint64_t changes = 0;  ///< Of anything but values.
  std::uint64_t probes = 0;
  std::uint64_t overflows = 0;
};

}  // namespace multiproc::store
