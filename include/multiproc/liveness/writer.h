#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "multiproc/liveness/census.h"
#include "multiproc/liveness/lease.h"

namespace multiproc::liveness {

/// From the most alive to the least. Unknown is never treated as dead.
enum class State : std::uint8_t { kAlive, kUnknown, kDead };

enum class Evidence : std::uint8_t {
  kNotProbed,
  kDisabled,
  kRemote,
  kNoPermission,
  kLeaseHeld,
  kProcessHolds,
  kOtherProcessHolds,
  kStillWritten,
  kLeaseFree,
  kProcessEnded,
  kOnlyChildrenHold,
  kNobodyHolds,
  kArchive,
};

std::string_view ToString(State state);
std::string_view Describe(Evidence evidence);

/// What is known of the writer of one shard, and how each new observation changes that.
class Writer {
 public:
  Writer() = default;
  explicit Writer(Evidence evidence) : evidence_(evidence) {}

  /// Takes in a lease probe, and checks the process that `id` names.
  void ObserveLease(Lease lease, const FileId& file, std::string_view id);
  /// Takes the census's word on who holds the file. Call for a directory's shards, then `Conclude` for each.
  void ObserveHolders(const Census& census, const FileId& file, std::string_view id);
  /// `ids_are_pids`: some shard in the directory is, or was, held by the process that its id names.
  void Conclude(const Census& census, const FileId& file, std::string_view id, bool ids_are_pids);
  /// Someone opened the file, perhaps a new writer with the same id.
  void ObserveOpen() { opened_ = true; }
  /// A value changed after the writer was taken for dead. An idle child never does that.
  void ObserveWrite();

  State state() const;
  Evidence evidence() const { return evidence_; }
  /// The process that the id names, while it is known to hold the file.
  const std::optional<Process>& process() const { return process_; }
  /// Whether a census could improve on the verdict.
  bool wants_census() const { return wants_census_; }
  /// Whether a new writer may have come unseen since /proc showed the old one dead.
  bool may_be_reopened() const { return opened_ && state() == State::kDead && evidence_ != Evidence::kLeaseFree; }
  bool lease_usable() const { return lease_ != Lease::kRefused; }
  void RequestCensus();

 private:
  void Identify(const Process& process);
  Evidence LeaseEvidence() const;

  Evidence evidence_ = Evidence::kNotProbed;
  Lease lease_ = Lease::kRefused;
  bool opened_ = false;  ///< Since the last identification or census.
  bool wants_census_ = false;
  std::optional<Process> process_;
};

}  // namespace multiproc::liveness
