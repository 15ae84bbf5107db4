#include "multiproc/roster/probe.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "multiproc/base/text.h"

namespace multiproc::roster {
namespace {

NamedHolder HolderOf(const FileStatus& file, const host::Identity& process) {
  // The times alone would mislead after a step of the clock.
  return {process, host::StartedAfter(process, file.born_ns()) && !host::FoundEmpty(process.pid, file.id)};
}

/// A server that becomes a daemon leaves only its forks, and they go on with its work. A worker that dies leaves its
/// master, who is older than its shards.
bool CarriesOn(const host::ProcessTable& table, const host::Identity& holder, const FileStatus& file) {
  const auto lineage = table.lineages.find(holder.image);
  if (lineage == table.lineages.end()) return false;
  const auto& [oldest, at_work] = lineage->second;
  return at_work && oldest.forked && !host::StartedBefore(oldest, file.born_ns());
}

}  // namespace

Lease ProbeLease(const UniqueFd& file) {
  // A writer that runs into our lease makes the kernel send SIGIO, which is fatal by default.
  [[maybe_unused]] static const auto previous_handler = std::signal(SIGIO, SIG_IGN);
  if (::fcntl(file.get(), F_SETLEASE, F_RDLCK) != 0) {
    if (errno == EAGAIN) return Lease::kHeld;
    return errno == EINVAL || errno == ENOSYS || errno == EOPNOTSUPP ? Lease::kUnsupported : Lease::kRefused;
  }
  ::fcntl(file.get(), F_SETLEASE, F_UNLCK);
  return Lease::kFree;
}

Probed Probe(const UniqueFd& file, const FileStatus& status, std::string_view id,
             const std::optional<host::Identity>& known, bool layered) {
  const auto pid = ParseIndex(id);
  Probed probe{.lease = ProbeLease(file), .id_is_number = pid.has_value()};
  if (probe.lease == Lease::kFree) {
    // There, a writer that has closed the file and kept its mapping does not block a lease.
    const pid_t writer = known ? known->pid : pid.value_or(0);
    const auto mapper = layered && host::Maps(writer, status.id.inode) ? host::Find(writer) : std::nullopt;
    if (!mapper) return probe;
    probe.lease = Lease::kHeld;
    probe.holder = HolderOf(status, *mapper);
    return probe;
  }
  if (known && host::Holds(*known, status.id).value_or(true)) {
    probe.holder = HolderOf(status, *known);
  } else if (const auto named = pid ? host::Find(*pid) : std::nullopt;
             named && host::Holds(*named, status.id) == true) {
    probe.holder = HolderOf(status, *named);
  }
  return probe;
}

Scanned ReadScan(const host::ProcessTable& table, const FileStatus& status, std::string_view id, Neighbourhood around) {
  const auto pid = ParseIndex(id);
  const auto holders = table.HoldersOf(status.id);
  const auto is_idle_child = [&](const host::ProcessTable::Holder& holder) {
    return holder.shard.untouched && !host::StartedBefore(holder.process.identity, status.born_ns());
  };
  // Then no holder is the writer, whatever the id stands for.
  const bool only_children = around.has_engines && std::ranges::all_of(holders, is_idle_child);
  Scanned scanned{.number = table.as_of,
                  .held = !holders.empty(),
                  .complete = table.complete,
                  .id_is_pid = pid && (around.ids_are_pids || only_children)};
  for (const host::ProcessTable::Holder& holder : holders) {
    if (pid && std::ranges::find(holder.process.pids, *pid) != holder.process.pids.end())
      scanned.holder = HolderOf(status, holder.process.identity);
    if (!scanned.successor && !around.has_engines && CarriesOn(table, holder.process.identity, status))
      scanned.successor = holder.process.identity;
  }
  return scanned;
}

}  // namespace multiproc::roster
