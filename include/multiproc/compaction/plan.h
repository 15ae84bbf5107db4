#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "multiproc/merge/merger.h"

namespace multiproc::compaction {

/// A shard, as it was when the plan was made.
struct Source {
  std::string file_name;
  shard::Name name;
  FileStatus file;
  std::uint32_t used = 0;
};

/// Shards that one archive can stand for; or, without an archive, shards that can simply go.
struct Batch {
  std::vector<Source> sources;  ///< The oldest first.
  shard::Width width = shard::Width::kTimestamped;
  std::string archive_name;
  std::optional<Source> old_archive;  ///< Ours, under that name.
  std::uint64_t archive_bytes = 0;    ///< About how large it will be.
};

/// For each reason, the number of shards.
using Reasons = std::map<std::string, std::size_t>;

struct Plan {
  std::vector<Batch> batches;
  Reasons left_alone;  ///< Shards in use are not counted.
};

/// What can be folded or removed in one rank without a change to any view. It does no I/O.
/// `all` is the ranks view, planned; `names` are those in the directory, which a new archive avoids.
Plan MakePlan(const merge::RankMerge& rank, const merge::View& all, const rules::RuleSet& rules,
              std::set<std::string> names);

}  // namespace multiproc::compaction
