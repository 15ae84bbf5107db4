#include "multiproc/health/life_tracker.h"

#include <algorithm>

#include <fmt/core.h>

namespace multiproc::health {
namespace {

using namespace std::chrono_literals;
using roster::Phase;
using Word = Testimony::Word;

/// Whether its API is open. Nothing if that cannot be told.
std::optional<bool> IsOpen(const LifeTracker::Glance& look) {
  if (look.server.word > Word::kClosed) return true;
  if (look.sighting.listens) return look.sighting.listens;
  return look.server.word == Word::kClosed ? std::optional(false) : std::nullopt;
}

/// Whether those of its writers that have died were of a run before that of the server's command.
bool IsLeftOver(const LifeTracker::Glance& look) {
  const roster::Roster& roster = look.roster;
  return (roster.shards.MostAlive() == Liveness::kDead || roster.last_written_ns != 0) && look.sighting.command &&
         host::StartedAfter(*look.sighting.command, roster.last_written_ns);
}

std::optional<Verdict> FindUnmeasured(const LifeTracker::Glance& look) {
  const std::string& flag = look.sighting.statistics_off;
  const bool has_no_signals = !ValueOf(look.signals, kRunning) && !ValueOf(look.signals, kQueued);
  if (look.roster.place.has_label_ranks || !has_no_signals || (flag.empty() && IsOpen(look) != true))
    return std::nullopt;
  const std::string why = flag.empty() ? "is open" : "was started with " + flag;
  return Verdict{Health::kUnknown, fmt::format("the server {}, and writes no metrics of its engines", why),
                 Nuance::kUnmeasured};
}

}  // namespace

std::optional<Verdict> LifeTracker::Observe(const Glance& look) {
  const roster::Roster& roster = look.roster;
  const auto is_known = [this](const host::Identity& writer) { return run_.writers.contains(writer); };
  const bool has_new_writers =
      !roster.writer_processes.empty() && std::ranges::none_of(roster.writer_processes, is_known);
  // A server that loses an engine may go down as a whole, some seconds later.
  const std::optional<Onset> loss_before = run_.lost && !run_.is_removed ? std::optional(run_.lost_in) : std::nullopt;
  if (roster.phase >= Phase::kStarting || has_new_writers ||
      (roster.engines.marked && roster.engines.ids != run_.engines))
    run_ = {.engines = roster.engines.ids};
  if (run_.writers != roster.writer_processes) run_.writers = roster.writer_processes;
  if (command_seen_.first != look.sighting.command) command_seen_ = {look.sighting.command, look.time};
  if (roster.phase != Phase::kRunning) {
    Verdict verdict = JudgeAbsence(look);
    if (verdict.health == Health::kDown) verdict.stopped = loss_before;
    return verdict;
  }

  past_.has_run = true;
  const std::string unready = FollowStart(look);
  if (run_.has_served) {
    for (const host::Identity& writer : roster.writer_processes)
      past_.served_with = std::max(past_.served_with, writer.start_ticks);
    // A command that is younger than its writers is the next run's.
    if (look.sighting.command && roster.writer_processes.empty())
      past_.served_with = std::max(past_.served_with, look.sighting.command->start_ticks);
  }
  if (auto loss = FollowVital(look)) return loss;
  if (!unready.empty()) return Verdict{Health::kStarting, unready};
  return FindUnmeasured(look);
}

bool LifeTracker::IsLoading(const Glance& look) const {
  const roster::Roster& roster = look.roster;
  const Sighting& sighting = look.sighting;
  const std::uint64_t served_with = sighting.has_own_command ? past_.served_with : look.service.served_with;
  const bool is_new =
      sighting.command ? sighting.command->start_ticks > served_with : sighting.is_awaited && !look.service.has_run;
  const bool has_written = roster.shards.total() > 0 && !IsLeftOver(look);
  if (!is_new || (has_written && roster.phase == Phase::kDown)) return false;
  if (const std::optional<bool> is_open = IsOpen(look)) return !*is_open;
  const bool may_be_hidden = roster.phase == Phase::kUnknown && roster.state == roster::RankState::kMissing;
  // With its port unknown too, a server that writes nothing would be loading for ever.
  const bool is_overdue = sighting.command && look.time - command_seen_.second > 15 * look.stall_after;
  return !has_written && !is_overdue && !may_be_hidden && roster.doubt.empty() && sighting.statistics_off.empty();
}

Verdict LifeTracker::JudgeAbsence(const Glance& look) const {
  const roster::Roster& roster = look.roster;
  const std::optional<host::Identity>& command = look.sighting.command;
  if (IsLoading(look) && roster.phase != Phase::kStarting) {
    return {Health::kStarting, command ? fmt::format("the server's process {} is loading", command->pid)
                                       : "the server has written nothing yet"};
  }
  if (roster.phase == Phase::kStarting) {
    // It may be a server that works without ever setting the marker.
    if (roster.awaits_first_engine && look.server.word == Word::kReady)
      return {Health::kUnknown, "no engine has set the marker, though the server is ready", Nuance::kUnmeasured};
    if (roster.has_stand_in && ValueOf(look.signals, kProgress) > 0 && !IsLoading(look))
      return {Health::kUnknown, "no engine has set the marker, though work has been done here"};
    return {Health::kStarting, roster.reason};
  }
  const bool is_empty_root = !roster.place.rank && roster.never_used && roster.state != roster::RankState::kMissing;
  if (auto unmeasured = is_empty_root && roster.doubt.empty() ? FindUnmeasured(look) : std::nullopt) return *unmeasured;
  if (roster.phase == Phase::kYetToWrite) return {Health::kAlive, roster.reason};
  if (roster.phase == Phase::kUnknown) return {Health::kUnknown, roster.reason};
  const bool has_run =
      roster.shards.total() > 0 ? !IsLeftOver(look) : past_.has_run || (!roster.place.rank && look.service.has_run);
  return {Health::kDown, roster.reason, has_run ? Nuance::kNone : Nuance::kNeverRan};
}

std::string LifeTracker::FollowStart(const Glance& look) {
  if (run_.has_served) return "";
  const Testimony& server = look.server;
  const std::optional<bool> is_open = IsOpen(look);
  const double progress = ValueOf(look.signals, kProgress).value_or(0);
  if (!run_.first_progress) std::tie(run_.first_progress, run_.first_seen) = std::pair(progress, look.time);
  const bool has_earlier_counts = look.roster.shards[Liveness::kDead] > 0 || look.roster.taken_over;
  run_.has_served = progress > run_.first_progress || (progress > 0 && (!has_earlier_counts || is_open == true));
  if (!run_.has_served && !look.is_sighted) return "its processes have not been looked at yet";
  if (run_.has_served || (!is_open && server.word != Word::kAwaited)) return "";
  // Without a marker its writers are API workers, which listen at once. So after a while it is we who have the port
  // wrong.
  const bool is_overdue = !look.roster.engines.marked && look.time - run_.first_seen >= look.stall_after;
  if (is_open == false) return is_overdue ? "" : "the server's API is not open yet";
  if (server.word == Word::kAwaited) return "the server is being asked whether it is ready";
  if (server.word == Word::kFailing || server.word == Word::kSilent) return server.detail;
  // A server may send itself a request once its port is open, and is not warm until that is done.
  const bool is_early = server.asked - server.since < std::min<Clock::duration>(2s, look.stall_after / 4);
  if (server.word == Word::kReady && (is_early || ValueOf(look.signals, kHeld) > 0)) return "the server is warming up";
  run_.has_served = true;
  return "";
}

std::optional<Verdict> LifeTracker::FollowVital(const Glance& look) {
  const std::vector<VitalProcess>& seen = look.sighting.vital;
  const auto is_listed = [&](const VitalProcess& process) {
    return std::ranges::count(seen, process.identity, &VitalProcess::identity) > 0;
  };
  // Its progress shows that it has done without that process.
  if (run_.lost && look.own_progress > run_.lost_in.latest + look.stall_after / 8)
    std::tie(run_.vital, run_.lost) = std::pair(std::vector<VitalProcess>(), std::nullopt);
  const auto has_ended = [&](const VitalProcess& process) { return look.has_ended(process.identity); };
  const bool is_new = seen.size() != run_.vital.size() || !std::ranges::all_of(run_.vital, is_listed);
  // What was seen may be of the run before.
  if (is_new && seen.size() >= run_.vital.size() && std::ranges::none_of(seen, has_ended))
    std::tie(run_.vital, run_.lost, run_.is_removed) = std::tuple(seen, std::nullopt, false);
  if (!run_.lost && look.checks_processes) {
    const auto ended = std::ranges::find_if(run_.vital, has_ended);
    if (ended != run_.vital.end()) run_.lost = *ended;
    run_.lost_in = {run_.lost_in.latest, look.time};
  }
  if (!run_.lost) return std::nullopt;

  // A server that is scaled down drops its last ranks, and is well afterwards. One that loses an engine is not.
  const std::string loss = run_.lost->name + " has ended";
  const Testimony& server = look.server;
  const Clock::time_point afterwards = run_.lost_in.latest + look.stall_after / 24;
  const bool may_be_removed = run_.lost->is_numbered && look.roster.place.rank > 0 && !look.roster.place.is_expected;
  run_.is_removed =
      run_.is_removed || look.peer_progress > afterwards || (server.word == Word::kReady && server.asked > afterwards);
  if (may_be_removed && run_.is_removed)
    return Verdict{Health::kUnknown, loss + ", and the server goes on without it", Nuance::kRemoved};
  if (!may_be_removed || (server.word == Word::kFailing && server.asked > run_.lost_in.latest))
    return Verdict{.health = Health::kDown, .reason = loss, .stopped = run_.lost_in};
  return Verdict{Health::kUnknown, loss + ", which may be a scaling down", Nuance::kUnresponsive, false, run_.lost_in};
}

}  // namespace multiproc::health
