#include "multiproc/liveness/probe.h"

#include <algorithm>

#include "multiproc/base/text.h"

namespace multiproc::liveness {
namespace {

NamedHolder HolderOf(const FileStatus& file, const process::Identity& process) {
  // File and process times are both coarse.
  constexpr std::int64_t kSlackNs = 20'000'000;
  return {process, process::StartTime(process) > file.born_ns() + kSlackNs};
}

}  // namespace

Probed Probe(const UniqueFd& file, const FileStatus& status, std::string_view id,
             const std::optional<process::Identity>& known, bool layered) {
  const auto pid = ParseIndex(id);
  Probed probe{.lease = ProbeLease(file), .id_is_number = pid.has_value()};
  if (probe.lease == Lease::kFree) {
    // There, a writer that has closed the file and kept its mapping does not block a lease.
    const pid_t writer = known ? known->pid : pid.value_or(0);
    const auto mapper = layered && process::Maps(writer, status.id.inode) ? process::Find(writer) : std::nullopt;
    if (!mapper) return probe;
    probe.lease = Lease::kHeld;
    probe.holder = HolderOf(status, *mapper);
    return probe;
  }
  if (known && !process::HasEnded(*known) && process::Holds(known->pid, status.id).value_or(true)) {
    probe.holder = HolderOf(status, *known);
  } else if (pid && process::Holds(*pid, status.id).value_or(false)) {
    if (const auto named = process::Find(*pid)) probe.holder = HolderOf(status, *named);
  }
  return probe;
}

Scanned ReadScan(const process::FdScan& scan, const FileStatus& status, std::string_view id, bool ids_are_pids) {
  const auto pid = ParseIndex(id);
  const auto holders = scan.HoldersOf(status.id);
  Scanned scanned{
      .number = scan.number, .held = !holders.empty(), .complete = scan.complete, .id_is_pid = pid && ids_are_pids};
  for (const process::FdScan::Holder& holder : holders) {
    if (pid && std::ranges::find(holder.pids, *pid) != holder.pids.end())
      scanned.holder = HolderOf(status, holder.process);
  }
  return scanned;
}

}  // namespace multiproc::liveness
