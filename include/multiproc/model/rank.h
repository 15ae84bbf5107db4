#pragma once

#include <optional>
#include <string>

namespace multiproc {

/// A rank's number. Nothing stands for what belongs to no rank: the root's own shards.
using RankId = std::optional<int>;

/// "rank 3", or "root".
inline std::string RankName(RankId rank) { return rank ? "rank " + std::to_string(*rank) : "root"; }

}  // namespace multiproc
