#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/health/signals.h"
#include "multiproc/health/testimony.h"
#include "multiproc/health/verdict.h"

namespace multiproc::health {

/// Tells idle, busy, paused and stalled apart, from successive looks at a rank that has started. The shards and the
/// processes raise a doubt, and the server settles it if it can be asked. It reads no clock and no file.
class WorkTracker {
 public:
  struct Look {
    Clock::time_point time;   ///< No later than the values were read.
    Clock::time_point ended;  ///< No earlier.
    Clock::duration stall_after{};
    const Signals& signals;
    const std::vector<std::string>& engines;
    const Testimony& server;
    std::size_t live_shards = 0;
    bool known_alive = true;
    bool taken_over = false;                         ///< An engine took over the gauges of an earlier run.
    bool has_earlier_counts = false;                 ///< Dead writers have a part in its counts.
    std::string_view halted;                         ///< In words, what is stopped or frozen that it cannot do without.
    std::string_view doubt;                          ///< Why its values may show work that is not there.
    std::string_view hides_progress;                 ///< Why they may not show all its progress.
    std::optional<Clock::duration> since_last_step;  ///< By the times that its gauges store.
    std::optional<Clock::time_point> peer_progress;  ///< The latest of any rank that shares its API.
  };

  Verdict Observe(const Look& look);
  /// The rank is not running, so what was seen of its work no longer holds.
  void Interrupt() { run_ = {}; }

  /// When `progress` was last seen to rise.
  std::optional<Clock::time_point> last_progress() const { return last_progress_; }
  /// Whether the last look gave cause for a test request.
  bool wants_test() const { return run_.wants_test; }

 private:
  /// For how long something has held with no progress, while we were watching.
  struct Wait {
    bool holds = false;
    Clock::time_point began;
    Onset onset;
    Clock::time_point counted_until;
    Clock::duration length{};

    void Follow(bool holds_now, bool starts_again, const Look& look);
  };

  /// Returns whether the waits start again.
  bool FollowProgress(const Look& look);
  /// Returns whether the signal `paused` says so.
  bool FollowPauses(const Look& look, bool moved);
  /// Returns whether there is a sign of a request that got nothing.
  bool FollowRequests(const Look& look, bool moved);
  void FollowDepartures(const Look& look, bool moved);
  void FollowTest(const Look& look, bool moved);
  std::string WorkOf(const Look& look) const;
  bool HaveClientsLeft(const Look& look) const;
  std::optional<Onset> OnsetOf(const Verdict& verdict, const Look& look) const;

  Verdict Judge(const Look& look, const std::string& work, const std::string& trouble) const;
  Verdict JudgeWork(const Look& look, const std::string& work) const;
  static Verdict JudgeRest(const Look& look);
  /// For a wait that has run out.
  Verdict Settle(const Look& look, const Wait& wait, const std::string& seen) const;
  std::string WhyNoTestCanTell(const Look& look) const;
  std::string FindInnocentCause(const Look& look) const;

  std::optional<Clock::time_point> last_progress_;

  /// All since the last interruption.
  struct SinceStart {
    std::vector<std::string> engines;
    std::size_t live_shards = 0;
    std::pair<std::optional<double>, double> progress;  ///< With the other progress.
    Clock::time_point moved;
    bool lost_counter = false;  ///< `progress` fell when a shard went, and has not moved since.
    bool has_rested = false;
    bool wants_test = false;
    Wait work;
    Wait requests;
    Wait trouble;  ///< A process is halted, or the server fails.

    std::optional<double> pauses;
    std::optional<Clock::time_point> draining_until;  ///< While it is paused.
    double pauses_at_work = 0;                        ///< Above this, one of several pauses may still hold.

    std::optional<double> request_count;
    double requests_accounted = 0;
    Wait no_request;

    /// The signal `departures`, taken every few seconds: the last two times.
    std::pair<double, double> earlier_departures;
    std::optional<Clock::time_point> departures_taken;
    double departed_before = 0;    ///< A few seconds before the last progress.
    double departed = 0;           ///< Since then, and until the wait for progress ran out.
    bool departed_unseen = false;  ///< Some had at the first look, and there has been no progress since.

    Clock::time_point test_seen;
    bool passed_test = false;  ///< And nothing has happened since.
    double load = 0;
  };
  SinceStart run_;
};

}  // namespace multiproc::health
