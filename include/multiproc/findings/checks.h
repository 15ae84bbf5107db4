#pragma once

#include <vector>

#include "multiproc/findings/finding.h"
#include "multiproc/merge/merger.h"
#include "multiproc/store/store.h"

/// Each of these adds what it finds to `out`.
namespace multiproc::findings {

using Findings = std::vector<Finding>;

/// Why a refresh failed.
void CheckFailure(const store::Store& store, const Error& failure, Findings& out);
/// The choice of root, directories that cannot be read, and the number of shards.
void CheckTree(const store::Store& store, Findings& out);
/// Its shards, their liveness and its watch.
void CheckDirectory(const store::Directory& directory, const Limits& limits, Findings& out);
void CheckDiskSpace(const store::Store& store, Findings& out);

/// Conflicts and limits among a view's families.
void CheckFamilies(const merge::View& view, const Limits& limits, Findings& out);
/// Returns whether the verdict depends on current values.
bool CheckExpectations(const merge::RankMerge& rank, const rules::RuleSet& rules, Findings& out);

/// Whether `amount` is at 80% of `limit`.
inline bool IsNear(std::size_t amount, std::size_t limit) { return amount >= limit - (limit / 5); }

}  // namespace multiproc::findings
