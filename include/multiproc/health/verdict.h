#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "multiproc/base/clock.h"

namespace multiproc::health {

// Whether a rank is really serving. src/health/README.md has the rules.

/// From the most urgent to the least.
enum class Health : std::uint8_t { kStalled, kDown, kStarting, kPaused, kUnknown, kBusy, kIdle, kAlive };

inline constexpr std::array kEveryHealth = {Health::kStalled, Health::kDown, Health::kStarting, Health::kPaused,
                                            Health::kUnknown, Health::kBusy, Health::kIdle,     Health::kAlive};

constexpr std::string_view ToString(Health health) {
  constexpr std::array<std::string_view, kEveryHealth.size()> kNames = {"stalled", "down", "starting", "paused",
                                                                        "unknown", "busy", "idle",     "alive"};
  return kNames.at(static_cast<std::size_t>(health));
}

/// What sets a verdict apart from others of its health.
enum class Nuance : std::uint8_t {
  kNone,
  kUnsettled,     ///< Unknown: it may have stalled, and nothing can tell.
  kUnresponsive,  ///< Unknown: it cannot serve now, and it is too early to say more.
  kUnmeasured,    ///< Unknown: the server runs, and writes none of its engines' metrics.
  kRemoved,       ///< Unknown: the server goes on without this rank, which counts for nothing.
  kNeverRan,      ///< Down: it has not been seen to run, so a restart would not bring it back.
};

inline constexpr std::array<std::string_view, 6> kNuances = {"",           "unsettled", "unresponsive",
                                                             "unmeasured", "removed",   "never_ran"};

constexpr std::string_view ToString(Nuance nuance) { return kNuances.at(static_cast<std::size_t>(nuance)); }

/// The question that a probe asks.
enum class Probe : std::uint8_t { kHealth, kReady, kLive };

/// The times between which something began.
struct Onset {
  Clock::time_point earliest;
  Clock::time_point latest;
};

struct Verdict {
  Health health = Health::kUnknown;
  std::string reason;
  Nuance nuance = Nuance::kNone;
  bool has_stale_load = false;   ///< Its gauges show requests that are not there.
  std::optional<Onset> stopped;  ///< When it ceased to advance, if it is stalled or down, or has had a long wait.

  bool is_ready() const {
    return health >= Health::kUnknown && nuance != Nuance::kUnresponsive && nuance != Nuance::kRemoved;
  }
  bool needs_restart() const { return health <= Health::kDown && nuance != Nuance::kNeverRan; }
  bool Passes(Probe probe) const {
    if (probe == Probe::kHealth) return health >= Health::kPaused;
    return probe == Probe::kReady ? is_ready() : !needs_restart();
  }
};

}  // namespace multiproc::health
