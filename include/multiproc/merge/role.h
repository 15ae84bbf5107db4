#pragma once

#include <cstdint>
#include <string_view>

namespace multiproc::merge {

/// What a merge made of one of its inputs.
enum class Role : std::uint8_t {
  kCounted,
  // Decided when the merge is planned.
  kDeadWriter,
  kNotTheEngine,
  kRankDown,
  kShadowed,
  kDropped,
  // Decided by the values.
  kNeverSet,
  kLeftOver,
  kOvertaken,
  kTied,
  kTooOld,
  kNotANumber,
  kOlderEngine,
  kNoWeight,
  kReplica,
};

/// Why the input does not count. Empty if it does.
std::string_view Describe(Role role);

}  // namespace multiproc::merge
