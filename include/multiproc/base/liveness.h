#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace multiproc {

/// From the most alive to the least. Unknown is never treated as dead.
enum class Liveness : std::uint8_t { kAlive, kUnknown, kDead };

/// The state of a shard's writer, named for what shows it. `roster/writer.h` has the transitions.
enum class Evidence : std::uint8_t {
  kNotProbed,
  kDisabled,
  kRemote,
  kNoPermission,
  kNoLeases,
  kLeaseHeld,
  kProcessHolds,
  kSuccessorHolds,
  kOtherProcessHolds,
  kStillWritten,
  kStillWrittenWithoutLease,
  kLeaseFree,
  kProcessEnded,
  kOnlyChildrenHold,
  kNobodyHolds,
  kArchive,
};

Liveness LivenessOf(Evidence evidence);
std::string_view Describe(Evidence evidence);
std::string_view ToString(Liveness liveness);

/// A count for each `Liveness`.
struct Tally {
  std::array<std::size_t, 3> counts{};

  std::size_t& operator[](Liveness liveness) { return counts[static_cast<std::size_t>(liveness)]; }
  std::size_t operator[](Liveness liveness) const { return counts[static_cast<std::size_t>(liveness)]; }
  void operator+=(const Tally& other) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
  }
  std::size_t total() const { return counts[0] + counts[1] + counts[2]; }
  /// Dead if it is empty.
  Liveness MostAlive() const;
};

}  // namespace multiproc
