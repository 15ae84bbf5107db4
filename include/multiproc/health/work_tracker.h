#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/health/signals.h"

namespace multiproc::health {

// Whether a rank is really serving. docs/health.md has the rules.

/// From the most urgent to the least.
enum class Health : std::uint8_t { kStalled, kDown, kStarting, kUnknown, kBusy, kIdle, kAlive };

inline constexpr std::array kEveryHealth = {Health::kStalled, Health::kDown, Health::kStarting, Health::kUnknown,
                                            Health::kBusy,    Health::kIdle, Health::kAlive};

/// Whether a probe should fail.
constexpr bool Fails(Health health) { return health < Health::kUnknown; }

std::string_view ToString(Health health);

struct Verdict {
  Health health = Health::kUnknown;
  std::string reason;
};

/// Tells idle, busy and stalled apart, from successive looks at a running rank. It reads no clock and no file.
class WorkTracker {
 public:
  struct Look {
    Clock::time_point time;   ///< No later than the values were read.
    Clock::time_point ended;  ///< No earlier.
    const Signals& signals;
    const std::vector<std::string>& engines;
    std::size_t live_shards = 0;
    bool known_alive = true;
    bool taken_over = false;  ///< An engine took over the gauges of an earlier run.
    /// Whether every engine is stopped or frozen. Nothing if they cannot be seen.
    std::function<std::optional<bool>()> halted;
    std::string_view doubt;  ///< Why a stall would not be certain, if it would not.
  };

  Verdict Observe(const Look& look, Clock::duration stall_after);
  /// The rank is not running, so what was seen of its work no longer holds.
  void Interrupt();

  /// When `progress` was last seen to rise.
  std::optional<Clock::time_point> last_progress() const { return last_progress_; }

 private:
  /// Returns whether the wait for progress starts again.
  bool FollowProgress(const Look& look);
  void FollowArrivals(const Look& look, bool has_work, Clock::duration stall_after);
  Verdict JudgeWork(const Look& look, const std::string& work, Clock::duration stall_after) const;
  Verdict JudgeRest(const Look& look, Clock::duration stall_after) const;

  std::optional<Clock::time_point> last_progress_;

  /// All since the last interruption.
  struct SinceStart {
    Clock::time_point time;
    std::vector<std::string> engines;
    std::size_t live_shards = 0;
    std::optional<double> progress;
    std::optional<double> arrivals;
    bool had_work = false;
    bool has_rested = false;
    Clock::duration waited{};   ///< With work and no progress, and while we were watching.
    bool lost_counter = false;  ///< `progress` fell when a shard went, and has not moved since.
    bool arrived_at_halted = false;
    /// The first and the last of the arrivals that the engine has not been seen to take.
    std::optional<std::pair<Clock::time_point, Clock::time_point>> untaken;
  };
  SinceStart run_;
};

}  // namespace multiproc::health
