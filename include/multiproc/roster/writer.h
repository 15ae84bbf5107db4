#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "multiproc/base/file.h"
#include "multiproc/base/liveness.h"
#include "multiproc/host/process.h"

namespace multiproc::roster {

enum class Lease : std::uint8_t {
  kFree,         ///< Nobody, in any namespace, has the file open for writing; nor mapped, except on overlayfs.
  kHeld,         ///< Somebody has.
  kRefused,      ///< We neither own the file nor have CAP_LEASE.
  kUnsupported,  ///< The kernel or the file system has no leases.
};

/// Whether it says anything of the file's writers.
constexpr bool IsAnswer(Lease lease) { return lease == Lease::kFree || lease == Lease::kHeld; }

/// Takes a read lease on a file opened read-only, and gives it straight back. A writer's `open` can be
/// held up between those two system calls.
Lease ProbeLease(const UniqueFd& file);

// What is known of the writer of one shard, and how each observation changes that. src/roster/README.md has a drawing.
// Nothing here looks at a file or a clock: `probe.h` makes the observations.

/// Whether a scan of every process's descriptors could improve on the evidence.
enum class ScanNeed : std::uint8_t { kNone, kWanted, kAwaited };

struct WriterState {
  Evidence evidence = Evidence::kNotProbed;
  Lease lease = Lease::kRefused;  ///< At the last probe.
  ScanNeed scan = ScanNeed::kNone;
  bool opened = false;            ///< Someone has opened the file since /proc was last asked who holds it.
  bool was_identified = false;    ///< /proc has shown its process, so it would show one that took that one's place.
  bool has_values = false;        ///< The shard had entries when it was last read.
  bool inherited = false;         ///< The writer found those values there, and has changed none yet.
  bool taken_over = false;        ///< It found them there, and some may be left.
  bool read_since_death = false;  ///< A dead writer's last writes have been seen, so any further one is news.
  std::uint64_t awaited_scan = 0;
  std::optional<host::Identity> process;  ///< The one that the id names, or its successor, while it holds the file.

  Liveness liveness() const { return LivenessOf(evidence); }
  /// Whether it is dead on the word of /proc, which a write can overturn, as opposed to that of a lease.
  bool is_presumed_dead() const;

  bool operator==(const WriterState&) const = default;
};

/// A process that holds the file, and has the pid that the shard's id names.
struct NamedHolder {
  host::Identity process;
  bool taken_over = false;  ///< It found the file there, from an earlier process.
};

/// The file was opened to ask for a lease, and /proc was asked about the process that its id names.
struct Probed {
  Lease lease = Lease::kRefused;
  bool id_is_number = false;
  std::optional<NamedHolder> holder;
  bool never_closed = false;  ///< Events show that no writer has closed the file since the last probe.
  bool forks_go_on = false;   ///< The process that held it had no parent of its kind, and its forks are still writing.
};
/// A probe would tell nothing.
struct ProbeSkipped {
  Evidence reason = Evidence::kDisabled;
};
/// Someone opened the file, perhaps a new writer with the same id.
struct Opened {};
/// The file was renamed to another id.
struct IdChanged {};
struct ValuesRead {
  bool any = false;
  bool changed = false;
};
/// The last scan's word may be out of date.
struct Doubted {};
/// The scan with this number has been asked for.
struct ScanRequested {
  std::uint64_t number = 0;
};
struct Scanned {
  std::uint64_t number = 0;
  std::optional<NamedHolder> holder;
  bool held = false;                        ///< By any process.
  bool complete = false;                    ///< No process was hidden from the scan.
  bool id_is_pid = false;                   ///< The id is a number, and ids here have been seen to be pids.
  std::optional<host::Identity> successor;  ///< A holder that carries on for a writer who has become a daemon.
};

using WriterEvent = std::variant<Probed, ProbeSkipped, Opened, IdChanged, ValuesRead, Doubted, ScanRequested, Scanned>;

WriterState Next(const WriterState& writer, const WriterEvent& event);

}  // namespace multiproc::roster
