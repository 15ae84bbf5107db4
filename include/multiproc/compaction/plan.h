#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "multiproc/config/config.h"
#include "multiproc/merge/merged_rank.h"
#include "multiproc/merge/view.h"

namespace multiproc::compaction {

/// A shard, as it was when the plan was made.
struct FoldedShard {
  std::string file_name;
  shard::Name name;
  FileStatus file;
  std::uint32_t used = 0;
};

/// Shards that one archive can stand for; or, without an archive, shards that can simply go.
struct Batch {
  std::vector<FoldedShard> sources;  ///< The oldest first.
  shard::Width width = shard::Width::kTimestamped;
  std::string archive_name;
  std::optional<FoldedShard> old_archive;  ///< Ours, under that name.
  std::uint64_t archive_bytes = 0;         ///< About how large it will be.
};

/// For each reason, the number of shards.
using Reasons = std::map<std::string, std::size_t>;

struct Plan {
  std::vector<Batch> batches;
  Reasons left_alone;  ///< Shards in use are not counted.
};

/// The families of the ranks view whose outcome depends on which shard is the newest, as an archive would be.
std::set<std::string> ContestedNames(const merge::View& ranks_view);

/// What can be folded or removed in one directory without a change to any view. It does no I/O.
/// `rank` is the merge of `snapshot`. `file_names` are those in the directory, which a new archive avoids.
Plan MakePlan(const snapshot::Snapshot& snapshot, const merge::RankPlan& rank, const std::set<std::string>& contested,
              std::set<std::string> file_names, const config::Config& config);

/// What an interrupted run has left in a directory.
struct Leftovers {
  std::vector<std::string> to_remove;  ///< Retired shards that an archive counts, and empty archives.
  std::vector<std::pair<std::string, std::string>> to_rename;  ///< Those that may have a writer, with their old names.
};

Leftovers FindLeftovers(const snapshot::Snapshot& snapshot);

/// The dead holders of a gauge whose values can no longer affect it, for as long as its rules stay.
snapshot::Shards FindSpentHolders(const snapshot::Metric& metric, const merge::RankFamily& family,
                                  const merge::RuleSet& rules);

}  // namespace multiproc::compaction
