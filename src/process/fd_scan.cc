#include "multiproc/process/fd_scan.h"

#include "proc_files.h"

namespace multiproc::process {

std::span<const FdScan::Holder> FdScan::HoldersOf(const FileId& file) const {
  const auto found = holders.find(file);
  return found == holders.end() ? std::span<const Holder>() : found->second;
}

FdScan ScanDescriptors() {
  const std::vector<pid_t> pids = ListIds("/proc");
  FdScan scan{.complete = !pids.empty() && SeesAllProcesses()};
  for (const pid_t pid : pids) {
    std::vector<FileId> files;
    const Status listed = ForEachWrittenShard(pid, [&](const FileId& file) {
      files.push_back(file);
      return true;
    });
    if (!listed && listed.error().cause != Cause::kNotFound) scan.complete = false;
    const auto process = files.empty() ? std::nullopt : Find(pid);
    if (!process) continue;
    const FdScan::Holder holder{*process, NamespacePids(pid)};
    for (const FileId& file : files) scan.holders[file].push_back(holder);
  }
  return scan;
}

}  // namespace multiproc::process
