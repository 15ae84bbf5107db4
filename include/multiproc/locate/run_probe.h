#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/locate/site_finder.h"
#include "multiproc/roster/roster.h"

namespace multiproc::locate {

/// When a directory's names last changed. File times are coarse, so one that changed just now may change again and
/// keep its time: that gives nothing. A missing directory gives 0.
std::optional<std::int64_t> ReliableModificationTime(const std::string& path);

/// Finds out how alive a run is without indexing its shards. It looks again only where the answer may have changed.
class RunProbe {
 public:
  /// Without `use_leases`, every writer is unknown.
  RunProbe(roster::Marker marker, bool use_leases) : marker_(std::move(marker)), use_leases_(use_leases) {}

  /// Starts a new look at the run: its root, and its ranks' directories.
  void Aim(std::vector<Site> directories);
  /// Takes the word of the store, which has watched the run, and so can tell a dead engine from its forked child.
  void Accept(const roster::Activity& activity);

  Liveness Writer(Clock::time_point now);
  /// As `Activity::engine`.
  std::optional<Liveness> Engine(Clock::time_point now);

  /// Whether a live writer has declared the marker, and so may become an engine with no sign in any directory.
  bool may_gain_engine() const { return declares_marker_ && writer_ != Liveness::kDead; }
  /// Whether a new look gives other answers than the last, or may need other directories.
  bool HasChanged(Clock::time_point now);

 private:
  template <typename Visit>
  bool ForEachShard(Visit visit) const;
  Liveness ProbeWriters();
  bool WitnessHolds() const;
  std::optional<Liveness> ProbeEngines();
  Liveness ProbeEngine(const UniqueFd& file, const std::string& writer_id) const;

  roster::Marker marker_;
  bool use_leases_;
  std::vector<Site> directories_;
  std::optional<std::int64_t> modified_ns_;  ///< Of the latest directory.
  std::vector<FileId> orphaned_;

  Liveness writer_ = Liveness::kDead;
  std::optional<std::pair<Site, std::string>> witness_;  ///< A shard that was held, to try first.
  Clock::time_point writer_expiry_;

  std::optional<Liveness> engine_;
  bool declares_marker_ = false;
  Clock::time_point engine_expiry_;
};

}  // namespace multiproc::locate
