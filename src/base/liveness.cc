#include "multiproc/base/liveness.h"

#include <algorithm>

#include "multiproc/base/result.h"

namespace multiproc {
namespace {

struct Meaning {
  Evidence evidence;
  Liveness liveness;
  std::string_view words;
};

constexpr auto kMeanings = std::to_array<Meaning>({
    {Evidence::kNotProbed, Liveness::kUnknown, "could not be opened"},
    {Evidence::kDisabled, Liveness::kUnknown, "liveness is set to none"},
    {Evidence::kRemote, Liveness::kUnknown, "on a network or FUSE file system"},
    {Evidence::kNoPermission, Liveness::kUnknown, "no permission for a lease or for /proc"},
    {Evidence::kNoLeases, Liveness::kUnknown, "the kernel has no leases, and /proc does not tell"},
    {Evidence::kLeaseHeld, Liveness::kAlive, "open for writing (lease)"},
    {Evidence::kProcessHolds, Liveness::kAlive, "its process holds it (/proc)"},
    {Evidence::kSuccessorHolds, Liveness::kAlive, "its process became a daemon, which holds it (/proc)"},
    {Evidence::kOtherProcessHolds, Liveness::kAlive, "a process with another id holds it (/proc)"},
    {Evidence::kStillWritten, Liveness::kAlive, "its values still change"},
    {Evidence::kStillWrittenWithoutLease, Liveness::kUnknown, "its values still change"},
    {Evidence::kLeaseFree, Liveness::kDead, "not open for writing (lease)"},
    {Evidence::kProcessEnded, Liveness::kDead, "its process has ended (/proc)"},
    {Evidence::kOnlyChildrenHold, Liveness::kDead, "only forked children hold it (/proc)"},
    {Evidence::kNobodyHolds, Liveness::kDead, "no process holds it (/proc)"},
    {Evidence::kArchive, Liveness::kDead, "an archive"},
});

const Meaning& MeaningOf(Evidence evidence) {
  const auto* meaning = std::ranges::find(kMeanings, evidence, &Meaning::evidence);
  CHECK(meaning != kMeanings.end());
  return *meaning;
}

}  // namespace

Liveness LivenessOf(Evidence evidence) { return MeaningOf(evidence).liveness; }

std::string_view Describe(Evidence evidence) { return MeaningOf(evidence).words; }

std::string_view ToString(Liveness liveness) {
  return std::array<std::string_view, 3>{"alive", "unknown", "dead"}.at(static_cast<std::size_t>(liveness));
}

Liveness Tally::MostAlive() const {
  if ((*this)[Liveness::kAlive] > 0) return Liveness::kAlive;
  return (*this)[Liveness::kUnknown] > 0 ? Liveness::kUnknown : Liveness::kDead;
}

}  // namespace multiproc
