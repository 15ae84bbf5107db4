#include "multiproc/host/mapping_scan.h"

#include "proc_files.h"

namespace multiproc::host {

MappingScan::MappingScan() {
  for (const pid_t pid : ListIds("/proc")) {
    const auto shards = MappedShards(pid);
    if (!shards) {
      const auto owner = OwnerOf(pid);
      if (!owner) continue;
      for (const pid_t known_as : NamespacePids(pid)) unseen_[*owner].insert(known_as);
      continue;
    }
    for (const MappedShard& shard : *shards) {
      inodes_.insert(shard.inode);
      names_.insert(shard.name);
    }
  }
}

bool MappingScan::MayBeMapped(const FileStatus& file, const std::string& name, std::optional<pid_t> pid) const {
  const auto unseen = unseen_.find(file.owner);
  return inodes_.contains(file.id.inode) || names_.contains(name) ||
         (unseen != unseen_.end() && (!pid || unseen->second.contains(*pid)));
}

}  // namespace multiproc::host
