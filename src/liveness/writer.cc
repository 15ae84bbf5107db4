#include "multiproc/liveness/writer.h"

#include <algorithm>

#include "multiproc/base/text.h"

namespace multiproc::liveness {
namespace {

/// Nothing where /proc does not say.
std::optional<bool> Holds(pid_t pid, const FileId& file) {
  bool found = false;
  const Status listed = ForEachWrittenShard(pid, [&](const FileId& held) {
    found = held == file;
    return !found;
  });
  return listed ? std::optional(found) : std::nullopt;
}

}  // namespace

std::string_view ToString(State state) {
  switch (state) {
    case State::kAlive:
      return "alive";
    case State::kDead:
      return "dead";
    case State::kUnknown:
      break;
  }
  return "unknown";
}

std::string_view Describe(Evidence evidence) {
  switch (evidence) {
    case Evidence::kDisabled:
      return "liveness is set to none";
    case Evidence::kRemote:
      return "on a network or FUSE file system";
    case Evidence::kNoPermission:
      return "no permission for a lease or for /proc";
    case Evidence::kLeaseHeld:
      return "open for writing (lease)";
    case Evidence::kProcessHolds:
      return "its process holds it (/proc)";
    case Evidence::kOtherProcessHolds:
      return "a process with another id holds it (/proc)";
    case Evidence::kStillWritten:
      return "its values still change";
    case Evidence::kLeaseFree:
      return "not open for writing (lease)";
    case Evidence::kProcessEnded:
      return "its process has ended (/proc)";
    case Evidence::kOnlyChildrenHold:
      return "only forked children hold it (/proc)";
    case Evidence::kNobodyHolds:
      return "no process holds it (/proc)";
    case Evidence::kArchive:
      return "an archive";
    case Evidence::kNotProbed:
      break;
  }
  return "could not be opened";
}

State Writer::state() const {
  if (evidence_ >= Evidence::kLeaseFree) return State::kDead;
  if (evidence_ == Evidence::kStillWritten && !lease_usable()) return State::kUnknown;
  return evidence_ >= Evidence::kLeaseHeld ? State::kAlive : State::kUnknown;
}

Evidence Writer::LeaseEvidence() const { return lease_usable() ? Evidence::kLeaseHeld : Evidence::kNoPermission; }

void Writer::Identify(const Process& process) {
  process_ = process;
  evidence_ = Evidence::kProcessHolds;
  opened_ = false;
  wants_census_ = false;
}

void Writer::ObserveLease(Lease lease, const FileId& file, std::string_view id) {
  if (lease == Lease::kFree) {
    *this = Writer(Evidence::kLeaseFree);
    lease_ = lease;
    return;
  }
  const bool fresh = lease != std::exchange(lease_, lease) || evidence_ < Evidence::kNoPermission;
  if (process_ && !HasEnded(*process_) && Holds(process_->pid, file).value_or(true)) return;

  const auto pid = ParseIndex(id);
  const auto named = pid && Holds(*pid, file).value_or(false) ? FindProcess(*pid) : std::nullopt;
  if (named) {
    Identify(*named);
  } else if (std::exchange(process_, std::nullopt) && !opened_) {
    evidence_ = Evidence::kProcessEnded;
  } else if (fresh || evidence_ == Evidence::kProcessHolds) {
    evidence_ = LeaseEvidence();
    wants_census_ = pid || !lease_usable();
  }
}

void Writer::RequestCensus() {
  wants_census_ = !process_ && evidence_ >= Evidence::kNoPermission && evidence_ != Evidence::kLeaseFree &&
                  evidence_ != Evidence::kArchive;
}

void Writer::ObserveHolders(const Census& census, const FileId& file, std::string_view id) {
  const auto pid = ParseIndex(id);
  for (const Census::Holder& holder : census.HoldersOf(file)) {
    if (pid && std::ranges::find(holder.pids, *pid) != holder.pids.end()) Identify(holder.process);
  }
}

void Writer::Conclude(const Census& census, const FileId& file, std::string_view id, bool ids_are_pids) {
  wants_census_ = false;
  opened_ = false;
  if (process_ || evidence_ == Evidence::kStillWritten) return;
  if (!census.HoldersOf(file).empty()) {
    evidence_ = ids_are_pids && ParseIndex(id) ? Evidence::kOnlyChildrenHold : Evidence::kOtherProcessHolds;
  } else if (census.complete() && !lease_usable()) {
    evidence_ = Evidence::kNobodyHolds;
  } else if (state() != State::kDead) {
    evidence_ = LeaseEvidence();
  }
}

void Writer::ObserveWrite() {
  if (state() != State::kDead || evidence_ == Evidence::kLeaseFree || evidence_ == Evidence::kArchive) return;
  evidence_ = Evidence::kStillWritten;
  wants_census_ = true;
}

}  // namespace multiproc::liveness
