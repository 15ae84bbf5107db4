#include "multiproc/health/monitor.h"

#include <algorithm>

namespace multiproc::health {
namespace {

/// For a rank that is not running.
Verdict OfPhase(const RankHealth& rank) {
  using enum roster::Phase;
  const roster::Roster& roster = *rank.roster;
  // It may be a server that works without ever setting the marker.
  if (roster.phase == kStarting && rank.may_have_lost_engine() && roster.has_stand_in)
    return {Health::kUnknown, "no engine has set the marker, though work has been done here"};
  if (roster.phase == kYetToWrite) return {Health::kAlive, roster.reason};
  if (roster.phase == kUnknown) return {Health::kUnknown, roster.reason};
  return {roster.phase == kStarting ? Health::kStarting : Health::kDown, roster.reason};
}

}  // namespace

RankHealth Monitor::Judge(RankId rank, RankFacts facts, Clock::duration stall_after, Clock::time_point began,
                          Clock::time_point ended) {
  RankHealth health{std::move(facts)};
  const roster::Roster& roster = *health.roster;
  const std::shared_ptr<RankRecord> record = RecordOf(rank);
  const std::lock_guard lock(record->mutex);
  // Two threads may finish their readings out of order.
  Verdict verdict = record->verdict;
  if (health.serial > record->serial && roster.phase != roster::Phase::kRunning) {
    record->work.Interrupt();
    verdict = OfPhase(health);
  } else if (health.serial > record->serial) {
    const auto halted = [&] {
      return roster.engine_processes.empty() ? std::nullopt
                                             : std::optional(std::ranges::all_of(roster.engine_processes, is_halted_));
    };
    const auto progressed = record->work.last_progress();
    verdict = record->work.Observe(
        {began, ended, health.signals(), roster.engines.ids, roster.shards[Liveness::kAlive], roster.is_certain,
         roster.taken_over, halted, roster.doubt.empty() ? health.workload->doubt : roster.doubt},
        stall_after);
    if (record->work.last_progress() != progressed) record->last_progress = WallSeconds();
    if (verdict.health == Health::kIdle && !roster.unreadable.empty()) verdict = {Health::kUnknown, roster.unreadable};
  }
  record->serial = std::max(record->serial, health.serial);
  if (verdict.health != record->verdict.health) record->since = WallSeconds();
  health.verdict = record->verdict = std::move(verdict);
  health.since = record->since;
  health.last_progress = record->last_progress;
  return health;
}

std::shared_ptr<Monitor::RankRecord> Monitor::RecordOf(RankId rank) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<RankRecord>& record = ranks_[rank];
  if (!record) record = std::make_shared<RankRecord>();
  return record;
}

void Monitor::KeepOnly(const HealthByRank& ranks) {
  const std::lock_guard lock(mutex_);
  std::erase_if(ranks_, [&](const auto& rank) { return !ranks.contains(rank.first); });
}

}  // namespace multiproc::health
