#pragma once

#include <span>
#include <string>
#include <vector>

#include "multiproc/merge/merged_rank.h"

namespace multiproc::merge {

/// One rank's part in a family.
struct Member {
  const MergedRank* rank = nullptr;
  const RankFamily* family = nullptr;
};

/// A family that would make the exposition invalid or too large.
struct Exclusion {
  enum class Reason { kTypeConflict, kNameCollision, kLimit };

  Reason reason = Reason::kTypeConflict;
  std::string name;
  Type type = Type::kGauge;
  std::string rival;  ///< For a conflict or a collision: the family that was kept.
  Type rival_type = Type::kGauge;
  Limit limit = Limit::kSeries;
  std::size_t series = 0;
  std::vector<Member> members;
};

/// The families of some ranks that can stand together in one exposition.
struct FamilyChoice {
  std::vector<std::vector<Member>> families;  ///< By name; each in the order of the ranks.
  std::vector<Exclusion> exclusions;
};

/// The root, if it lies beside ranks and holds only zeros: it is then a launcher's, which declares the server's
/// metrics and serves nothing. Else null.
const MergedRank* FindLauncher(std::span<const MergedRank> ranks);

/// Dropped families are in neither list, nor are the launcher's. With `combine`, those of its families that no rank
/// has are kept, as they can distort nothing.
FamilyChoice ChooseFamilies(std::span<const MergedRank> ranks, bool combine);

/// The member whose word counts where they disagree.
const Member& Leading(std::span<const Member> members);

}  // namespace multiproc::merge
