#include "multiproc/health/work_tracker.h"

#include <algorithm>

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc::health {
namespace {

using namespace std::chrono_literals;
using Ending = Testimony::TestRequest::Ending;
using Word = Testimony::Word;

/// A gap between two looks counts for at most `stall_after` over this, since we may have been suspended, and the server
/// with us.
constexpr int kLeastLooksToStall = 5;

constexpr const char* kAllDeferred = "requests wait for a client or for another server";

double Amount(const WorkTracker::Look& look, std::string_view signal) {
  return ValueOf(look.signals, signal).value_or(0);
}

double Running(const WorkTracker::Look& look) { return RunningOf(look.signals).value_or(0); }

/// Longer than an ordinary step takes.
Clock::duration Lull(const WorkTracker::Look& look) { return std::min<Clock::duration>(1s, look.stall_after / 8); }

/// Longer than a hiccup, and far short of a stall.
Clock::duration Spell(const WorkTracker::Look& look) { return look.stall_after / 8; }

/// Whether the requests that the API holds may all be those of another rank.
bool IsPeerAtWork(const WorkTracker::Look& look) {
  const auto held = look.signals.find(kHeld);
  return held != look.signals.end() && held->second.is_shared && look.peer_progress &&
         look.time - *look.peer_progress < 2 * Spell(look);
}

bool CanBeAsked(const Testimony& server) { return server.word != Word::kUnasked && server.word != Word::kClosed; }

/// How the last test request ended, if it began after that time.
Ending TestSince(const WorkTracker::Look& look, Clock::time_point time) {
  return look.server.test.began > time ? look.server.test.ending : Ending::kNone;
}

std::string FaultOf(const Signals& signals, std::initializer_list<std::string_view> names) {
  for (const auto& [name, signal] : signals) {
    if (!signal.fault.empty() && std::ranges::count(names, name) > 0)
      return fmt::format("the signal {} is of no use: {}", name, signal.fault);
  }
  return "";
}

/// By the time that a gauge stores. A server may not set it at every step, so that is not taken as exact.
Onset Narrowed(const Onset& onset, Clock::time_point last_step) {
  const bool has_earlier_look = onset.earliest != Clock::time_point();
  const Clock::time_point latest =
      std::min(has_earlier_look ? std::max(last_step, onset.earliest) : last_step, onset.latest);
  return {latest - 500ms, latest};
}

Verdict Unsettled(std::string reason) { return {Health::kUnknown, std::move(reason), Nuance::kUnsettled}; }

}  // namespace

void WorkTracker::Wait::Follow(bool holds_now, bool starts_again, const Look& look) {
  const bool goes_on = std::exchange(holds, holds_now) && holds_now && !starts_again;
  // What starts a wait may have happened at the very end of a slow look.
  const Clock::time_point counted = std::max(counted_until, goes_on ? look.time : look.ended);
  const Clock::time_point last_look = std::exchange(counted_until, counted);
  const Clock::duration gap = look.time - last_look;
  length = goes_on ? length + std::clamp(gap, {}, look.stall_after / kLeastLooksToStall) : Clock::duration();
  if (goes_on) return;
  began = look.time;
  onset = {std::min(last_look, began), began};
}

Verdict WorkTracker::Observe(const Look& look) {
  if (look.engines != run_.engines) run_ = {.engines = look.engines};
  const bool moved = FollowProgress(look);
  const bool shows_pause = FollowPauses(look, moved);
  const bool is_paused = shows_pause || look.server.word == Word::kPaused;
  FollowDepartures(look, moved);
  FollowTest(look, moved);

  const std::string work = WorkOf(look);
  run_.has_rested = run_.has_rested || work.empty();
  const bool server_fails = look.server.is_stuck() && look.server.word != Word::kMute;
  std::string trouble(look.halted);
  if (trouble.empty() && server_fails) trouble = look.server.detail;
  const bool starts_again = moved || is_paused;
  run_.work.Follow(!work.empty(), starts_again, look);
  if (run_.work.began == look.time && look.since_last_step)
    run_.work.onset = Narrowed(run_.work.onset, look.ended - *look.since_last_step);
  run_.requests.Follow(FollowRequests(look, starts_again), starts_again, look);
  run_.trouble.Follow(!trouble.empty(), starts_again, look);
  // Silence is known only once the question has timed out.
  if (run_.trouble.began == look.time && server_fails && !starts_again) {
    const Clock::time_point asked = std::min(std::max(look.server.since, run_.moved), look.time);
    run_.trouble.onset = {asked - Spell(look), asked};
  }

  const bool has_cause =
      std::max(run_.work.length, run_.requests.length) >= look.stall_after / 3 || HaveClientsLeft(look);
  run_.wants_test = has_cause && !is_paused && run_.pauses <= run_.pauses_at_work;
  if (is_paused) return {Health::kPaused, shows_pause ? "its metrics say so" : look.server.detail};
  Verdict verdict = Judge(look, work, trouble);
  verdict.stopped = OnsetOf(verdict, look);
  return verdict;
}

/// Requests that got nothing may have been rejected, so they count only once the rank has stalled.
std::optional<Onset> WorkTracker::OnsetOf(const Verdict& verdict, const Look& look) const {
  std::optional<Onset> first;
  for (const Wait* wait : {&run_.work, &run_.trouble, &run_.requests}) {
    const bool counts = verdict.health == Health::kStalled || (wait != &run_.requests && !verdict.has_stale_load);
    if (counts && wait->length >= Spell(look) && (!first || wait->onset.latest < first->latest)) first = wait->onset;
  }
  return first;
}

bool WorkTracker::FollowProgress(const Look& look) {
  const std::pair progress(ValueOf(look.signals, kProgress), Amount(look, kOtherProgress));
  const auto before = std::exchange(run_.progress, progress);
  const bool shard_went = look.live_shards < std::exchange(run_.live_shards, look.live_shards);
  if (progress == before) return false;
  if (before.first && (progress.first > before.first || progress.second > before.second)) last_progress_ = look.time;
  if (before.first) run_.departed_unseen = false;
  run_.lost_counter = progress.first < before.first && shard_went;
  run_.moved = look.ended;
  return true;
}

// The signal may count calls, which need not come in pairs. So its last change decides, and progress overrules it.
bool WorkTracker::FollowPauses(const Look& look, bool moved) {
  const double pauses = Amount(look, kPauses);
  const std::optional<double> before = std::exchange(run_.pauses, pauses);
  // Requests may drain for a while after a pause is seen to begin.
  const bool has_resumed = moved && before && run_.draining_until < look.time;
  if (pauses < before || has_resumed) run_.draining_until.reset();
  if (before ? pauses > before : pauses > 0 && !look.has_earlier_counts)
    run_.draining_until = look.time + (before ? Spell(look) : 0s);
  if (pauses < run_.pauses_at_work || (has_resumed && !run_.draining_until)) run_.pauses_at_work = pauses;
  return run_.draining_until.has_value();
}

bool WorkTracker::FollowRequests(const Look& look, bool moved) {
  const double count = Amount(look, kArrivals) + Amount(look, kDepartures);
  const std::optional<double> before = std::exchange(run_.request_count, count);
  run_.no_request.Follow(true, count > before, look);
  const Testimony& server = look.server;
  const Ending test = TestSince(look, run_.requests.began);
  const bool awaits_test = run_.wants_test && test == Ending::kNone && CanBeAsked(server);
  const bool is_open =
      awaits_test || server.testing_since || server.is_stuck() || run_.trouble.holds || test == Ending::kUnanswered;
  const bool has_lapsed = run_.no_request.length >= look.stall_after && !is_open;
  // The ranks share the arrivals, which may have another's test request in them. One that is answered is no departure.
  const bool may_be_ours = !ValueOf(look.signals, kDepartures) && !run_.requests.holds && server.last_testing &&
                           look.time - *server.last_testing < Spell(look);
  if (!before || moved || has_lapsed || may_be_ours || count < run_.requests_accounted) run_.requests_accounted = count;
  return count > run_.requests_accounted;
}

// A client's leaving is counted a step or two before the engine reports on it.
void WorkTracker::FollowDepartures(const Look& look, bool moved) {
  const double departures = Amount(look, kDepartures);
  if (!run_.departures_taken) {
    run_.earlier_departures = {departures, departures};
    run_.departed_before = departures;
    run_.departed_unseen = departures > 0;
  }
  if (moved) run_.departed_before = run_.earlier_departures.first;
  if (moved || run_.work.length < look.stall_after) run_.departed = departures - run_.departed_before;
  if (run_.departures_taken && look.time - *run_.departures_taken < 4 * Lull(look)) return;
  run_.earlier_departures = {run_.earlier_departures.second, departures};
  run_.departures_taken = look.time;
}

void WorkTracker::FollowTest(const Look& look, bool moved) {
  const Testimony::TestRequest& test = look.server.test;
  const double load = Running(look) + Amount(look, kHeld);
  if (load > std::exchange(run_.load, load) || moved) run_.passed_test = false;
  if (std::exchange(run_.test_seen, test.began) != test.began)
    run_.passed_test = test.ending == Ending::kAnswered && run_.moved >= test.began;
}

/// In words. Empty if there is none. In an engine that has passed a test, what really ran would advance.
std::string WorkTracker::WorkOf(const Look& look) const {
  const bool is_shown_idle = run_.passed_test && look.time - run_.moved >= Lull(look);
  const double running = is_shown_idle ? 0 : Running(look);
  const double queued = Amount(look, kQueued);
  if (running > 0 || queued > 0) return fmt::format("{:g} running and {:g} queued", running, queued);
  const double held = is_shown_idle || IsPeerAtWork(look) ? 0 : Amount(look, kHeld);
  return held > 0 ? fmt::format("{:g} held", held) : "";
}

/// Whether as many as its gauges show have left, and it has reported nothing since.
bool WorkTracker::HaveClientsLeft(const Look& look) const {
  return run_.work.length >= Lull(look) && run_.departed > 0 && run_.departed >= Running(look) + Amount(look, kQueued);
}

Verdict WorkTracker::Judge(const Look& look, const std::string& work, const std::string& trouble) const {
  const auto lasting = [](std::string_view what, const Wait& wait) {
    return fmt::format("{}, and no progress for {}", what, HumanDuration(wait.length));
  };
  const bool has_waited = run_.work.length >= look.stall_after;
  Verdict verdict = work.empty() ? JudgeRest(look) : JudgeWork(look, work);
  if (run_.requests.length >= look.stall_after)
    verdict = Settle(look, run_.requests, lasting("requests have come to its API", run_.requests));
  if (has_waited && verdict.health != Health::kStalled) verdict = Settle(look, run_.work, lasting(work, run_.work));
  if (run_.trouble.length < Spell(look)) return verdict;
  if (verdict.health == Health::kStalled) {
    if (!look.halted.empty()) verdict.reason += "; " + trouble;
    return verdict;
  }
  if (run_.trouble.length >= look.stall_after) return {Health::kStalled, lasting(trouble, run_.trouble)};
  return {Health::kUnknown, lasting(trouble, run_.trouble), Nuance::kUnresponsive};
}

Verdict WorkTracker::JudgeWork(const Look& look, const std::string& work) const {
  const Testimony& server = look.server;
  const bool is_test_slow = server.testing_since && look.time - *server.testing_since > 2 * Lull(look);
  const bool may_hang = server.is_stuck() || (is_test_slow && run_.work.length > Spell(look)) ||
                        TestSince(look, run_.work.began) == Ending::kUnanswered;
  if (HaveClientsLeft(look) && !may_hang)
    return {.health = Health::kIdle,
            .reason = "its gauges show " + work + ", but those clients have left",
            .has_stale_load = true};
  if (last_progress_ && look.time - *last_progress_ < look.stall_after)
    return {Health::kBusy, fmt::format("{}; the last progress was {} ago", work,
                                       HumanDuration(std::max(look.time - *last_progress_, Clock::duration())))};
  if (!look.known_alive) return {Health::kUnknown, work + ", but its writers may be dead"};
  if (look.since_last_step >= look.stall_after && !run_.has_rested)
    return Unsettled(fmt::format("{}, and its last step was {} ago", work, HumanDuration(*look.since_last_step)));
  return {Health::kBusy, fmt::format("{}; no progress seen yet, in {} of the {} allowed", work,
                                     HumanDuration(run_.work.length), HumanDuration(look.stall_after))};
}

Verdict WorkTracker::JudgeRest(const Look& look) {
  if (std::string fault = FaultOf(look.signals, {kRunning, kQueued}); !fault.empty())
    return {Health::kUnknown, std::move(fault)};
  if (!look.known_alive && look.server.word != Word::kReady)
    return {Health::kUnknown, "it shows no work, and its writers may be dead"};
  if (!ValueOf(look.signals, kRunning) && !ValueOf(look.signals, kQueued))
    return {Health::kAlive, "it is running, and no signal tells of its work"};
  if (Running(look) <= 0) return {Health::kIdle, "it has no work"};
  return {
      .health = Health::kIdle,
      .reason = fmt::format("its gauges show {:g} running, but it has passed a test request, and nothing else advances",
                            Running(look)),
      .has_stale_load = true};
}

Verdict WorkTracker::Settle(const Look& look, const Wait& wait, const std::string& seen) const {
  if (const std::string hidden = WhyNoTestCanTell(look); !hidden.empty()) return Unsettled(seen + ", but " + hidden);
  const Testimony& server = look.server;
  const Ending test = TestSince(look, wait.began);
  if (test == Ending::kUnanswered) return {Health::kStalled, seen + "; a test request got no answer"};
  if (server.is_stuck() && look.time - server.since >= 2 * Spell(look))
    return {Health::kStalled, seen + "; " + server.detail};

  const bool is_work = &wait == &run_.work;
  const std::string innocent = is_work ? FindInnocentCause(look) : "they may have been rejected";
  Verdict verdict;
  if (test == Ending::kAnswered) {
    verdict = Unsettled(seen + "; a test request was answered, but this rank counted no token for it");
  } else if (test == Ending::kNone && CanBeAsked(server)) {
    verdict = {Health::kUnknown, seen + "; the server is being asked"};
  } else {
    verdict = innocent.empty() ? Verdict{Health::kStalled, seen} : Unsettled(seen + ", but " + innocent);
    const std::string& why = test == Ending::kRefused ? server.test.answer : server.detail;
    if (!why.empty()) verdict.reason += "; the server cannot be asked: " + why;
  }
  verdict.has_stale_load = is_work && verdict.health == Health::kUnknown &&
                           (HaveClientsLeft(look) || (IsPeerAtWork(look) && Amount(look, kQueued) <= 0));
  return verdict;
}

/// A test request may wait behind work that we do not see, or for what the work itself waits for.
std::string WorkTracker::WhyNoTestCanTell(const Look& look) const {
  std::string fault = FaultOf(look.signals, {kRunning, kQueued, kOccupied, kProgress, kOtherProgress});
  if (!fault.empty()) return fault;
  const bool awaits_peer = Amount(look, kDeferred) > 0 && Running(look) <= 0;
  if (awaits_peer && std::max(run_.work.length, run_.requests.length) < 3 * look.stall_after) return kAllDeferred;
  if (run_.pauses > run_.pauses_at_work) return "it may still be paused";
  if (!run_.progress.first) return "the signal progress has no value";
  return run_.lost_counter ? "the shard that counted it may have been deleted" : std::string(look.hides_progress);
}

std::string WorkTracker::FindInnocentCause(const Look& look) const {
  if (!look.doubt.empty()) return std::string(look.doubt);
  if (look.taken_over && !run_.has_rested) return "an earlier run may have left that work in the gauges";
  if (run_.departed > 0 || run_.departed_unseen) return "clients have left, so the gauges may be stale";
  if (IsPeerAtWork(look)) return "another rank is at work, and may have all the requests that the API holds";
  const double deferred = Amount(look, kDeferred);
  const bool all_wait = deferred > 0 && deferred >= Running(look) + Amount(look, kQueued);
  return all_wait ? kAllDeferred : "";
}

}  // namespace multiproc::health
