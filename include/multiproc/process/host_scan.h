#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "multiproc/process/interpreter.h"

namespace multiproc::process {

/// The host's processes at one time: who has which shard open for writing, and who may yet write one.
struct HostScan {
  struct Holder {
    Identity process;
    std::vector<pid_t> pids;  ///< In each of its namespaces.
    bool untouched = false;   ///< The shard is named for another pid, and this process shows no sign of having used it.
    std::string path;         ///< From our root, or from that of the process's mount namespace if it has another.
    uid_t file_owner = 0;
    bool writes = false;  ///< It opened the shard itself; or it is a fork, and has used a shared or deleted one.
    bool deleted = false;
  };
  /// What remains of a program and of all that forked from it.
  struct Lineage {
    Identity oldest;
    bool at_work = false;  ///< One of them has a shard of its own, or has forked another.
  };

  boost::unordered_flat_map<FileId, std::vector<Holder>, FileIdHash> holders;
  std::map<std::uint64_t, Lineage> lineages;  ///< By `Identity::image`.
  std::multimap<pid_t, pid_t> forks;          ///< By parent: the children that have run no program of their own.
  /// Without the idle children that hold only another's shards.
  std::vector<Interpreter> interpreters;
  std::set<uid_t> hidden_owners;  ///< Of the processes that are listed, but cannot be looked into.
  bool alone = false;             ///< /proc shows only the exporter's own container, or its own user.
  bool complete = false;          ///< Every process on the host could be looked into.
  std::uint64_t number = 0;       ///< Given by the `Scanner`.

  std::span<const Holder> HoldersOf(const FileId& file) const;
};

/// Looks at every descriptor of every process, which can take seconds.
HostScan ScanHost();
/// The same, but it gives only `holders`, none `untouched`. It reads no process's environment, and seldom its mappings.
HostScan ScanHolders();

}  // namespace multiproc::process
