#pragma once

#include <mutex>
#include <optional>

#include "multiproc/health/application_watch.h"
#include "multiproc/health/presence.h"
#include "multiproc/health/work_tracker.h"
#include "multiproc/locate/directory.h"

namespace multiproc::health {

/// One rank at one reading. Times are in Unix seconds.
struct RankHealth {
  RankState state = RankState::kMissing;
  Verdict verdict;
  double since = 0;
  std::optional<double> last_progress;
  Signals signals;
  std::string missing_engines;        ///< As in `Presence`.
  bool may_have_lost_engine = false;  ///< Likewise.
  std::vector<std::string> outlived;  ///< As in `EngineHistory`.
  bool never_used = false;            ///< Its directory has been empty for as long as we have watched.
  bool of_earlier_run = false;        ///< It is a rank from a label that the server in its directory may not have.
  bool needs_values = false;          ///< The reading had none, so the verdict is an earlier one.
};

/// What is known of one rank, over time. Safe from any thread.
class RankMonitor {
 public:
  /// What the ranks of one reading share.
  struct Context {
    const Settings& settings;
    std::size_t expected_engines = 0;
    std::optional<ScanAccess> scans;        ///< Nothing if processes are not to be looked at.
    Clock::time_point now;                  ///< When the reading began.
    Clock::time_point read = Clock::now();  ///< When it had its values.
  };

  RankHealth Judge(const RankFacts& facts, const locate::DirectoryInfo& directory, bool expected,
                   const Context& context);
  /// For a rank that has no directory, or none that can be read.
  RankHealth JudgeAbsent(const Error& why);
  /// Takes over the engines of a rank that has gone.
  void Inherit(RankMonitor& gone);

 private:
  Presence FindPresence(const RankFacts& facts, const locate::DirectoryInfo& directory, bool expected,
                        const Context& context);
  Verdict JudgeWork(const RankFacts& facts, const Signals& signals, const Context& context);
  /// Why what the shards say may be only that they were deleted, or nothing.
  std::string FindDeletion() const;
  RankHealth Conclude(RankHealth health);

  std::mutex mutex_;
  std::uint64_t serial_ = 0;             ///< Of the newest facts.
  std::vector<host::Identity> engines_;  ///< The last that any facts named.
  std::vector<host::Identity> writers_;  ///< Likewise, without an engine.
  ApplicationWatch application_;
  WorkTracker work_;
  Verdict verdict_;
  double since_ = WallSeconds();
  std::optional<double> last_progress_;
};

}  // namespace multiproc::health
