#include "multiproc/merge/role.h"

namespace multiproc::merge {

std::string_view Describe(Role role) {
  switch (role) {
    case Role::kDeadWriter:
      return "its writer is dead";
    case Role::kNotTheEngine:
      return "not the engine";
    case Role::kRankDown:
      return "every engine is dead";
    case Role::kShadowed:
      return "the shard has a later entry for this series";
    case Role::kDropped:
      return "a rule drops this series";
    case Role::kReplica:
      return "another replica is counted";
    case Role::kNeverSet:
      return "it was never set";
    case Role::kLeftOver:
      return "an earlier process with this id set it";
    case Role::kOvertaken:
      return "another was set later";
    case Role::kTied:
      return "another was set at the same time, to a higher value";
    case Role::kOlderEngine:
      return "per_rank takes the newest engine";
    case Role::kNoWeight:
      return "its engine has a weight of 0";
    case Role::kTooOld:
      return "it is older than max_age";
    case Role::kNotANumber:
      return "min and max ignore NaN";
    case Role::kCounted:
      break;
  }
  return "";
}

}  // namespace multiproc::merge
