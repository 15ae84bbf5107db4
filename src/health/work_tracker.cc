#include "multiproc/health/work_tracker.h"

#include <algorithm>

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc::health {
namespace {

/// A gap between two looks counts for at most `stall_after` over this, since we may have been suspended, and the server
/// with us.
constexpr int kLeastLooksToStall = 5;

/// In words. Empty if there is none.
std::string WorkOf(const Signals& signals) {
  const double running = ValueOf(signals, kOccupied) == 0 ? 0 : ValueOf(signals, kRunning).value_or(0);
  const double queued = ValueOf(signals, kQueued).value_or(0);
  if (running <= 0 && queued <= 0) return "";
  return fmt::format("{:g} running and {:g} queued", running, queued);
}

std::string FaultOf(const Signals& signals, std::initializer_list<std::string_view> names) {
  for (const auto& [name, signal] : signals) {
    if (!signal.fault.empty() && std::ranges::count(names, name) > 0)
      return fmt::format("the signal {} is of no use: {}", name, signal.fault);
  }
  return "";
}

}  // namespace

std::string_view ToString(Health health) {
  constexpr std::array<std::string_view, kEveryHealth.size()> kNames = {"stalled", "down", "starting", "unknown",
                                                                        "busy",    "idle", "alive"};
  return kNames.at(static_cast<std::size_t>(health));
}

void WorkTracker::Interrupt() { run_ = {}; }

Verdict WorkTracker::Observe(const Look& look, Clock::duration stall_after) {
  if (look.engines != run_.engines) run_ = {.engines = look.engines};
  const bool moved = FollowProgress(look);
  std::string work = WorkOf(look.signals);
  run_.has_rested = run_.has_rested || work.empty();
  if (moved || !work.empty()) run_.untaken.reset();
  FollowArrivals(look, !work.empty(), stall_after);
  if (run_.arrived_at_halted) work = "requests have arrived for an engine that is stopped or frozen";

  const bool still_waits = std::exchange(run_.had_work, !work.empty()) && !work.empty() && !moved;
  // What starts a wait may have happened at the very end of a slow look.
  const Clock::time_point counted = std::max(run_.time, still_waits ? look.time : look.ended);
  const Clock::duration gap = look.time - std::exchange(run_.time, counted);
  run_.waited = still_waits ? run_.waited + std::clamp(gap, {}, stall_after / kLeastLooksToStall) : Clock::duration();
  return work.empty() ? JudgeRest(look, stall_after) : JudgeWork(look, work, stall_after);
}

bool WorkTracker::FollowProgress(const Look& look) {
  std::optional<double> progress = ValueOf(look.signals, kProgress);
  if (progress) *progress += ValueOf(look.signals, kOtherProgress).value_or(0);
  const std::optional<double> before = std::exchange(run_.progress, progress);
  const bool shard_went = look.live_shards < std::exchange(run_.live_shards, look.live_shards);
  if (progress == before) return false;
  if (before && progress > before) last_progress_ = look.time;
  run_.lost_counter = progress < before && shard_went;
  return true;
}

// An API worker also counts the requests that it rejects, so an arrival is work only for an engine that cannot run.
void WorkTracker::FollowArrivals(const Look& look, bool has_work, Clock::duration stall_after) {
  const std::optional<double> arrivals = ValueOf(look.signals, kArrivals);
  const std::optional<double> before = std::exchange(run_.arrivals, arrivals);
  const bool arrived = before && arrivals > before && !has_work;
  run_.arrived_at_halted = (arrived || run_.arrived_at_halted) && !has_work && look.halted().value_or(false);
  if (run_.untaken && look.time - run_.untaken->second > stall_after) run_.untaken.reset();
  if (arrived) run_.untaken = {run_.untaken ? run_.untaken->first : look.time, look.time};
}

Verdict WorkTracker::JudgeWork(const Look& look, const std::string& work, Clock::duration stall_after) const {
  if (run_.waited < stall_after) {
    const bool progressed = last_progress_ && look.time - *last_progress_ < stall_after;
    if (progressed)
      return {Health::kBusy, fmt::format("{}; the last progress was {} ago", work,
                                         HumanDuration(std::max(look.time - *last_progress_, Clock::duration())))};
    if (!look.known_alive) return {Health::kUnknown, work + ", but its writers may be dead"};
    return {Health::kBusy, fmt::format("{}; no progress seen yet, in {} of the {} allowed", work,
                                       HumanDuration(run_.waited), HumanDuration(stall_after))};
  }
  std::string doubt = FaultOf(look.signals, {kRunning, kQueued, kOccupied, kProgress, kOtherProgress});
  if (doubt.empty() && !run_.progress) doubt = "the signal progress has no value";
  if (doubt.empty() && run_.lost_counter) doubt = "the shard that counted it may have been deleted";
  if (doubt.empty() && look.taken_over && !run_.has_rested)
    doubt = "an earlier run may have left that work in the gauges";
  if (doubt.empty()) doubt = look.doubt;
  const std::string seen = fmt::format("{}, and no progress for {}", work, HumanDuration(run_.waited));
  return doubt.empty() ? Verdict{Health::kStalled, seen} : Verdict{Health::kUnknown, seen + ", but " + doubt};
}

Verdict WorkTracker::JudgeRest(const Look& look, Clock::duration stall_after) const {
  if (std::string fault = FaultOf(look.signals, {kRunning, kQueued}); !fault.empty())
    return {Health::kUnknown, std::move(fault)};
  if (!look.known_alive) return {Health::kUnknown, "it shows no work, and its writers may be dead"};
  if (!ValueOf(look.signals, kRunning) && !ValueOf(look.signals, kQueued))
    return {Health::kAlive, "it is running, and no signal tells of its work"};
  if (!run_.untaken || run_.untaken->second - run_.untaken->first < stall_after)
    return {Health::kIdle, "it has no work"};
  const std::string seen = fmt::format("requests have arrived for {}, and the engine has taken none",
                                       HumanDuration(run_.untaken->second - run_.untaken->first));
  if (look.halted().has_value()) return {Health::kIdle, seen + "; its process runs, so they count as rejected"};
  return {Health::kUnknown, seen + "; its process cannot be seen, so it may be frozen"};
}

}  // namespace multiproc::health
