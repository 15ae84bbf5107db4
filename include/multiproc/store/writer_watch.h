#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/roster/probe.h"
#include "multiproc/store/tracked_shard.h"

namespace multiproc::store {

/// Decides when a directory's writers need another look, where no event will tell. It changes no shard: it returns
/// what its caller should do.
class WriterWatch {
 public:
  using Observations = std::vector<std::pair<TrackedShard*, roster::WriterEvent>>;

  struct Due {
    std::vector<TrackedShard*> to_probe;
    std::vector<TrackedShard*> to_doubt;
  };

  explicit WriterWatch(roster::ProcessWatch& processes) : processes_(processes) {}

  /// Call whenever a shard's writer has changed.
  void Note(TrackedShard& shard);
  /// Call when a writer's process has come or gone, which may show that a server has become a daemon.
  void NoteTurnover() { turnover_ = true; }
  /// The kernel announces a close just before it gives up the file, so a prompt probe may still find a writer, and no
  /// other event will come. Such a shard is due until it has been probed a while later.
  void NoteClose(TrackedShard& shard, Clock::time_point now) { closing_[&shard] = now; }
  void Remove(TrackedShard& shard) {
    needing_scan_.erase(&shard);
    closing_.erase(&shard);
  }

  std::vector<TrackedShard*> TakeClosing(Clock::time_point now);
  /// Call once in a round of the processes, for the unfixed shards of a rank or of the `whole` directory.
  Due FindDue(std::span<TrackedShard* const> unfixed, bool whole, Clock::time_point now);
  /// What the table says of each shard that has been waiting for it.
  Observations ReadScan(const host::ProcessTable& table, bool has_engines, Clock::time_point now);
  /// `ScanRequested`, for each shard that wants a scan.
  Observations RequestScan(std::uint64_t number) const;
  /// Whether any shard wants a scan or awaits one.
  bool needs_scan() const { return !needing_scan_.empty(); }

 private:
  roster::ProcessWatch& processes_;
  TrackedShards needing_scan_;
  std::map<TrackedShard*, Clock::time_point> closing_;
  /// Some shard here is, or was, held by the process that its id names. Until then /proc never overrules a lease.
  bool ids_are_pids_ = false;
  bool turnover_ = false;

  Clock::time_point next_slow_scan_;
};

}  // namespace multiproc::store
