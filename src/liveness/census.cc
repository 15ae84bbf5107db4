#include "multiproc/liveness/census.h"

#include <cerrno>

namespace multiproc::liveness {

Census Census::Take() {
  Census census;
  const std::vector<pid_t> pids = ListIds("/proc");
  census.complete_ = !pids.empty() && SeesAllProcesses();
  for (const pid_t pid : pids) {
    std::vector<FileId> files;
    const Status listed = ForEachWrittenShard(pid, [&](const FileId& file) {
      files.push_back(file);
      return true;
    });
    if (!listed && listed.error().code != ENOENT && listed.error().code != ESRCH) census.complete_ = false;
    const auto process = files.empty() ? std::nullopt : FindProcess(pid);
    if (!process) continue;
    const Holder holder{*process, NamespacePids(pid)};
    for (const FileId& file : files) census.holders_[file].push_back(holder);
  }
  return census;
}

std::span<const Census::Holder> Census::HoldersOf(const FileId& file) const {
  const auto found = holders_.find(file);
  return found == holders_.end() ? std::span<const Holder>() : found->second;
}

}  // namespace multiproc::liveness
