#pragma once

#include <optional>
#include <string>

#include "multiproc/base/labels.h"

namespace multiproc {

/// A rank's number. Nothing stands for what belongs to no rank: the root's own shards, or series without a rank label.
using RankId = std::optional<int>;

/// "rank 3", or "root".
inline std::string RankName(RankId rank) { return rank ? "rank " + std::to_string(*rank) : "root"; }

/// The label by which a server tells its ranks apart in one directory.
struct RankLabel {
  std::string name;       ///< Empty if there is none.
  std::size_t limit = 0;  ///< A rank's number is below it.

  /// The label's value. Empty if the series lacks it.
  std::string_view ValueIn(const Labels& labels) const;
  /// Nothing unless that value is a plain number.
  RankId RankOf(const Labels& labels) const;

  bool operator==(const RankLabel&) const = default;
};

}  // namespace multiproc
