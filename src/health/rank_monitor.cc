#include "multiproc/health/rank_monitor.h"

#include <algorithm>

#include <fmt/core.h>

namespace multiproc::health {

RankHealth RankMonitor::Judge(const RankFacts& facts, const locate::DirectoryInfo& directory, bool expected,
                              const Context& context) {
  const std::lock_guard lock(mutex_);
  // Two threads may finish their readings out of order.
  const bool is_newest = facts.serial > serial_;
  if (is_newest) {
    serial_ = facts.serial;
    // An engine whose shards were deleted leaves only the other writers to be seen.
    if (facts.engines.marked && !facts.processes.empty()) engines_ = facts.processes;
    if (!facts.engines.marked && !facts.processes.empty()) writers_ = facts.processes;
    application_.Note(facts, directory.file);
  }
  Presence presence = FindPresence(facts, directory, expected, context);
  RankHealth health{.state = presence.state,
                    .verdict = verdict_,
                    .signals = facts.signals.value_or(Signals()),
                    .missing_engines = std::move(presence.missing_engines),
                    .may_have_lost_engine = presence.may_have_lost_engine,
                    .outlived = facts.history.outlived,
                    .never_used = !application_.has_had_shards(),
                    .of_earlier_run = facts.remains == RankFacts::Remains::kOfEarlierRun,
                    .needs_values = !facts.signals};
  if (presence.verdict && Fails(presence.verdict->health)) {
    if (std::string deletion = FindDeletion(); !deletion.empty()) {
      presence.verdict = {Health::kUnknown, std::move(deletion)};
      if (facts.shards.total() == 0) health.state = RankState::kUp;
    }
  }
  const bool is_sighted = presence.verdict && presence.verdict->health == Health::kAlive;
  if (expected && facts.shards.total() == 0 && !is_sighted) {
    health.state = RankState::kMissing;
    if (health.never_used) presence.verdict = {Health::kDown, "it is expected, and has no shards"};
  }
  if (is_newest && presence.verdict) {
    work_.Interrupt();
    health.verdict = std::move(*presence.verdict);
  } else if (is_newest && facts.signals) {
    health.verdict = JudgeWork(facts, *facts.signals, context);
  }
  return Conclude(std::move(health));
}

RankHealth RankMonitor::JudgeAbsent(const Error& why) {
  const std::lock_guard lock(mutex_);
  work_.Interrupt();
  RankHealth health{.verdict = {why.cause == Cause::kNotFound ? Health::kDown : Health::kUnknown, why.message}};
  if (std::string deletion = FindDeletion(); !deletion.empty())
    health.verdict = {Health::kUnknown, std::move(deletion)};
  return Conclude(std::move(health));
}

void RankMonitor::Inherit(RankMonitor& gone) {
  const std::scoped_lock lock(mutex_, gone.mutex_);
  std::erase_if(engines_, host::HasEnded);
  std::ranges::copy_if(gone.engines_, std::back_inserter(engines_), host::HoldsDeletedShard);
}

Presence RankMonitor::FindPresence(const RankFacts& facts, const locate::DirectoryInfo& directory, bool expected,
                                   const Context& context) {
  if (facts.remains) return OfRemains(*facts.remains, expected);
  if (IsRunByEngines(facts, context.expected_engines)) return OfEngines(facts, context.expected_engines);
  if (facts.shards.MostAlive() != Liveness::kDead) return {};
  const bool had_shards = application_.has_had_shards();
  // A launcher makes a rank's directory just before the process that is to use it.
  if (directory.rank && !had_shards) return {.verdict = Verdict{Health::kUnknown, "it has no shards yet"}};
  const auto status = context.scans && !directory.remote ? Stat(*directory.fd) : Error{};
  if (!status || !context.scans) {
    return {facts.engines.down ? RankState::kDown : RankState::kUp,
            Verdict{Health::kUnknown, "it has no live writer, and its processes are not looked for"}};
  }
  return OfApplication(application_.Look(*status, *context.scans, context.now), had_shards);
}

Verdict RankMonitor::JudgeWork(const RankFacts& facts, const Signals& signals, const Context& context) {
  const auto halted = [&]() -> std::optional<bool> {
    if (!facts.engines.marked || facts.processes.empty()) return std::nullopt;
    return std::ranges::all_of(facts.processes, host::IsHalted);
  };
  const auto doubt = [&] { return facts.doubt.empty() ? FindDeletion() : facts.doubt; };
  const bool known_alive = facts.shards[Liveness::kAlive] > 0 && facts.engines_alive;
  const auto progressed = work_.last_progress();
  Verdict verdict = work_.Observe({context.now, context.read, signals, facts.engines.ids,
                                   facts.shards[Liveness::kAlive], known_alive, facts.has_heir, halted, doubt},
                                  context.settings.stall_after);
  if (work_.last_progress() != progressed) last_progress_ = WallSeconds();
  if (verdict.health == Health::kIdle && !facts.unreadable.empty()) return {Health::kUnknown, facts.unreadable};
  return verdict;
}

std::string RankMonitor::FindDeletion() const {
  for (const host::Identity& process : engines_.empty() ? writers_ : engines_) {
    if (HoldsDeletedShard(process))
      return fmt::format("its process {} runs on with shards that were deleted", process.pid);
  }
  return "";
}

RankHealth RankMonitor::Conclude(RankHealth health) {
  if (health.verdict.health != verdict_.health) since_ = WallSeconds();
  verdict_ = health.verdict;
  health.since = since_;
  health.last_progress = last_progress_;
  return health;
}

}  // namespace multiproc::health
