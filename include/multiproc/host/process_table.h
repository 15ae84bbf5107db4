#pragma once

#include <sys/types.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/host/process.h"

namespace multiproc::host {

/// What is known of a process that runs Python, by itself or within a server such as uWSGI.
struct Python {
  std::string directory_path;       ///< A way to the PROMETHEUS_MULTIPROC_DIR that it was started with, if any.
  std::optional<FileId> directory;  ///< That one's `OpenDirectoryId`, if it exists.
  bool environment_erased = false;  ///< As when a server sets its title.
  bool has_client = false;          ///< It has loaded the `mmap` module, as `prometheus_client` does.

  bool names_directory() const { return !directory_path.empty(); }
};

/// A shard that a process has open for writing.
struct HeldShard {
  FileId file;
  std::string path;  ///< From our root, or from that of the process's mount namespace if it has another.
  uid_t owner = 0;
  bool is_own = false;     ///< Its id is the process's pid.
  bool untouched = false;  ///< Its id is another pid, and the process got it by a fork and has not used it.
  bool writes = false;     ///< The process opened it, or has used it.
  bool deleted = false;
};

struct Process {
  /// How it came to run what it runs. A title hides that.
  enum class Origin : std::uint8_t { kProgram, kFork, kMultiprocessing, kRetitled };

  Identity identity;
  Origin origin = Origin::kProgram;
  std::optional<uid_t> owner;  ///< As `OwnerOf`.
  std::optional<Python> python;
  std::vector<HeldShard> shards;
  std::string arguments;     ///< Each ended by a NUL, as they were first seen: a title may have replaced them since.
  std::string title;         ///< What `ps` shows of it now.
  std::vector<pid_t> pids;   ///< In each of its namespaces, if it has shards.
  bool is_hidden = false;    ///< It cannot be looked into.
  bool is_exporter = false;  ///< It is this process, or a supervisor of `run`.
  bool is_zombie = false;
  Usage usage;                    ///< Without descriptors.
  double reaped_cpu_seconds = 0;  ///< Of the children that it has waited for.
  std::uint64_t page_faults = 0;

  bool Any(bool HeldShard::* trait) const { return std::ranges::any_of(shards, trait); }
};

/// Whether `parent` is the Python process that starts workers like `child` for the application in one of the
/// `directories`, as gunicorn's master and vLLM's launcher do. A general supervisor is not.
bool IsMaster(const Process& parent, const Process& child, std::span<const FileId> directories);

/// One process, as a table would have it. Nothing if it has gone.
std::optional<Process> Inspect(pid_t pid);

/// The host's processes at one time. It never changes once it is shared.
class ProcessTable {
 public:
  struct Holder {
    const Process& process;
    const HeldShard& shard;
  };
  /// What remains of a program and of all that forked from it.
  struct Lineage {
    Identity oldest;
    bool at_work = false;  ///< One of them has a shard of its own, or has forked another.
  };

  explicit ProcessTable(std::vector<Process> found = {});
  ProcessTable(ProcessTable&&) = default;

  /// Null if it is not listed.
  const Process* Find(const Identity& process) const;
  const Process* ParentOf(const Process& process) const;
  /// Its parent, its parent's, and so on.
  std::vector<const Process*> AncestorsOf(const Identity& process) const;
  std::vector<const Process*> ChildrenOf(const Process& process) const;
  bool DescendsFrom(const Identity& process, pid_t ancestor) const;
  std::span<const Holder> HoldersOf(const FileId& file) const;

  std::map<pid_t, Process> processes;
  boost::unordered_flat_map<FileId, std::vector<Holder>, FileIdHash> holders;
  std::map<std::uint64_t, Lineage> lineages;  ///< By `Identity::image`.
  std::vector<const Process*> pythons;        ///< Without the idle children that hold only another's shards.
  std::set<uid_t> hidden_owners;
  /// A large host has thousands, which a routine walk need not open again. Each has its inode in /proc, since a process
  /// that takes over the pid gets another.
  boost::unordered_flat_set<std::pair<pid_t, std::uint64_t>> kernel_threads;
  bool alone = false;     ///< /proc shows only the exporter's own container, or its own user.
  bool complete = false;  ///< Every process on the host could be looked into.
  /// It shows all that had happened when `NextSerial` gave a lower number.
  std::uint64_t as_of = 0;
  Clock::time_point read_at = Clock::now();

 private:
  std::multimap<pid_t, const Process*> children_;
};

/// Walks /proc. A `thorough` walk reads every descriptor on the host, which can take seconds. Another takes from
/// `previous` what it knows of each process that has had no page fault since: without one, no shard is mapped or used.
ProcessTable ReadProcesses(const ProcessTable* previous = nullptr, bool thorough = true);

}  // namespace multiproc::host
