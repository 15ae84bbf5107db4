#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "multiproc/base/limits.h"
#include "multiproc/locate/directory.h"
#include "multiproc/locate/layout.h"
#include "multiproc/locate/root_chooser.h"
#include "multiproc/locate/site_finder.h"
#include "multiproc/roster/roster.h"
#include "multiproc/snapshot/snapshot.h"
#include "multiproc/store/catalog.h"
#include "multiproc/store/deletion_log.h"

namespace multiproc::store {

struct Options {
  locate::Layout layout;
  Limits limits;
  bool probe_liveness = true;
  Reducer reducer;
  std::shared_ptr<const roster::Criteria> criteria = std::make_shared<roster::Criteria>();
  RankLabel rank_label;
  bool splits_ranks = false;  ///< By that label, in a root that has no ranks' directories.
  snapshot::Names named;      ///< The metrics of `Families::kNamed`.
  bool keep_deleted = false;
  bool is_for_a_server = false;  ///< The profile has engines or a rank label.
};

/// Whose values a refresh brings up to date.
enum class Families : std::uint8_t {
  kNone,   ///< It only takes in the shards that were created, changed or closed, which is too little to be served.
  kNamed,  ///< The few that health and the named views rest on.
  kAll,
};

/// Which ranks to bring up to date: all, or with a value, one rank or the root.
using Scope = std::optional<RankId>;
inline Scope Only(RankId rank) { return Scope(std::in_place, rank); }

/// What a refresh is asked for.
struct Demand {
  Scope only;
  Families families = Families::kAll;
  Clock::time_point now = Clock::now();
  bool in_background = false;  ///< Nobody is waiting for it.
  bool with_health = true;  ///< The signals cost a third of a small rank's reading, and its view has no use for them.
};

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
