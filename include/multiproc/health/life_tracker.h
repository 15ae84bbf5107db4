#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "multiproc/health/server_watch.h"
#include "multiproc/health/signals.h"
#include "multiproc/health/testimony.h"
#include "multiproc/health/verdict.h"

namespace multiproc::health {

/// Tells whether a rank is starting, has started or has ended, from successive looks. It reads no clock and no file.
class LifeTracker {
 public:
  /// What a rank, or any rank of a service, has been seen to do.
  struct Past {
    bool has_run = false;
    std::uint64_t served_with = 0;  ///< The `start_ticks` of the youngest writer that it had while it served.
  };

  struct Glance {
    Clock::time_point time;
    Clock::duration stall_after{};
    const roster::Roster& roster;
    const Signals& signals;
    const Sighting& sighting;
    const Testimony& server;
    Past service;
    std::optional<Clock::time_point> own_progress;
    std::optional<Clock::time_point> peer_progress;
    bool is_sighted = true;        ///< The sighting is no older than its engines.
    bool checks_processes = true;  ///< Otherwise those that it knows are taken to be as they were.
    std::function<bool(const host::Identity&)> has_ended = host::HasEnded;
  };

  /// Nothing for a rank whose work decides its health.
  std::optional<Verdict> Observe(const Glance& look);
  const Past& past() const { return past_; }

 private:
  Verdict JudgeAbsence(const Glance& look) const;
  bool IsLoading(const Glance& look) const;
  /// Why a rank with a running engine cannot serve yet. Empty if it can, or if nothing tells.
  std::string FollowStart(const Glance& look);
  std::optional<Verdict> FollowVital(const Glance& look);

  Past past_;
  std::pair<std::optional<host::Identity>, Clock::time_point> command_seen_;  ///< And when that was first.
  /// All since its present processes came.
  struct Incarnation {
    std::vector<std::string> engines;
    std::set<host::Identity> writers;
    bool has_served = false;
    std::optional<double> first_progress;
    Clock::time_point first_seen;
    std::vector<VitalProcess> vital;
    std::optional<VitalProcess> lost;
    Onset lost_in;  ///< The last two checks, up to the one that found that.
    bool is_removed = false;
  };
  Incarnation run_;
};

}  // namespace multiproc::health
