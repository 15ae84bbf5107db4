#include "multiproc/process/mapping_scan.h"

#include "proc_files.h"

namespace multiproc::process {

MappingScan::MappingScan() {
  for (const pid_t pid : ListIds("/proc")) {
    const auto shards = MappedShards(pid);
    if (!shards) {
      const auto process = Stat(ProcPath(pid));
      // An init that is hidden even from the superuser belongs to the sandbox, and is no application.
      if (!process || (pid == 1 && process->owner == 0 && ::geteuid() == 0)) continue;
      for (const pid_t known_as : NamespacePids(pid)) unseen_[process->owner].insert(known_as);
      continue;
    }
    for (const auto& [name, inode] : *shards) {
      inodes_.insert(inode);
      names_.insert(name);
    }
  }
}

bool MappingScan::MayBeMapped(const FileStatus& file, const std::string& name, std::optional<pid_t> pid) const {
  const auto unseen = unseen_.find(file.owner);
  return inodes_.contains(file.id.inode) || names_.contains(name) ||
         (unseen != unseen_.end() && (!pid || unseen->second.contains(*pid)));
}

}  // namespace multiproc::process
