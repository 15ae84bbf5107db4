#include "multiproc/health/monitor.h"

#include <algorithm>

#include <fmt/core.h>

namespace multiproc::health {
namespace {

using namespace std::chrono_literals;

/// In words. Empty if all that the rank needs can run.
std::string FindHalted(const roster::Roster& roster, const Sighting& sighting, const Testimony& server) {
  for (const host::Identity& engine : roster.engine_processes) {
    if (host::IsHalted(engine)) return fmt::format("its engine {} is stopped or frozen", engine.pid);
  }
  for (const VitalProcess& process : sighting.vital) {
    if (host::IsHalted(process.identity)) return process.name + " is stopped or frozen";
  }
  const bool answers = server.word == Testimony::Word::kReady;
  if (answers || sighting.front.empty() || !std::ranges::all_of(sighting.front, host::IsHalted)) return "";
  return fmt::format("every worker is stopped or frozen, such as {}", sighting.front.front().pid);
}

}  // namespace

RankHealth Monitor::Judge(RankId rank, RankFacts facts, const Occasion& occasion) {
  const std::shared_ptr<RankRecord> record = RecordOf(rank);
  const std::lock_guard lock(record->mutex);
  std::unique_lock common(mutex_);
  Commons commons = commons_;
  common.unlock();
  if (!facts.roster->place.has_label_ranks) commons = {.past = commons.past};
  if (commons.signals) {
    auto& [own, shared, both] = record->joined;
    if (own != facts.workload || shared != commons.signals)
      record->joined = {facts.workload, commons.signals,
                        std::make_shared<Workload>(WithShared(*facts.workload, *commons.signals))};
    facts.workload = both;
  }

  // Two threads may finish their readings out of order.
  if (facts.serial > record->serial && !record->is_adopted) {
    record->serial = facts.serial;
    const auto progressed = record->work.last_progress();
    Verdict verdict = Decide(*record, facts, occasion.sightings.Of(rank), commons, occasion);
    if (record->work.last_progress() != progressed) record->judgement.last_progress = WallSeconds();
    Pronounce(rank, *record, std::move(verdict), occasion.began);
    record->workload = facts.workload;

    common.lock();
    const LifeTracker::Past& past = record->life.past();
    commons_.past = {commons_.past.has_run || past.has_run, std::max(commons_.past.served_with, past.served_with)};
    commons_.last_progress = std::max(commons_.last_progress, record->work.last_progress());
  }
  // The reason has numbers in it, which must be those of the signals.
  if (!record->is_adopted) facts.workload = record->workload;
  return {std::move(facts), record->judgement, record->work.wants_test(),
          record->testimony.word == Testimony::Word::kAwaited};
}

void Monitor::Pronounce(RankId rank, RankRecord& record, Verdict verdict, Clock::time_point time) const {
  Judgement& judgement = record.judgement;
  const Verdict* before = record.workload ? &judgement.verdict : nullptr;
  const bool has_changed = before == nullptr || verdict.health != before->health;
  const Clock::time_point last_look = std::exchange(record.time, time);
  if (verdict.health == Health::kDown && !verdict.stopped)
    verdict.stopped = has_changed ? Onset{std::min(last_look, time), time} : before->stopped;
  if (has_changed) {
    const bool began_earlier = verdict.stopped && verdict.health <= Health::kDown;
    judgement.since = WallSecondsAt(began_earlier ? verdict.stopped->latest : time);
  }
  if (listener_ && (has_changed || verdict.needs_restart() != before->needs_restart()))
    listener_(rank, before, verdict);
  judgement.verdict = std::move(verdict);
}

Verdict Monitor::Decide(RankRecord& record, const RankFacts& facts, const Sighting& sighting, const Commons& commons,
                        const Occasion& occasion) {
  const roster::Roster& roster = *facts.roster;
  const Workload& workload = *facts.workload;
  Testimony& server = record.testimony;
  if (sighting.url.empty()) {
    if (server.word != Testimony::Word::kUnasked || server.detail != sighting.why_unasked)
      server = {.detail = sighting.why_unasked};
  } else if (server.asked == Clock::time_point()) {
    server = {.word = Testimony::Word::kAwaited};
  }
  // Each process costs a few system calls, and a rank may be read many times a second.
  const bool checks_processes = !record.halted.empty() || occasion.began - record.processes_checked >=
                                                              std::min<Clock::duration>(1s, occasion.stall_after / 16);
  if (checks_processes) record.processes_checked = occasion.began;
  const auto own_progress = record.work.last_progress();
  const auto peer_progress = commons.last_progress != own_progress ? commons.last_progress : std::nullopt;

  std::optional<Verdict> of_life = record.life.Observe(
      {occasion.began, occasion.stall_after, roster, workload.signals, sighting, server, commons.past, own_progress,
       peer_progress, Covers(occasion.sightings.table.get(), roster), checks_processes});
  if (of_life && (roster.phase != roster::Phase::kRunning || of_life->health == Health::kStarting)) {
    record.work.Interrupt();
    record.halted.clear();
    return std::move(*of_life);
  }
  if (checks_processes) record.halted = workload.signals.empty() || of_life ? "" : FindHalted(roster, sighting, server);
  WorkTracker::Look look{.time = occasion.began,
                         .ended = occasion.ended,
                         .stall_after = occasion.stall_after,
                         .signals = workload.signals,
                         .engines = roster.engines.ids,
                         .server = server,
                         .live_shards = roster.shards[Liveness::kAlive],
                         .known_alive = roster.is_certain,
                         .taken_over = roster.taken_over,
                         .has_earlier_counts = roster.shards[Liveness::kDead] > 0,
                         .halted = record.halted,
                         .doubt = workload.doubt,
                         .hides_progress = roster.doubt.empty() ? workload.hides_progress : roster.doubt,
                         .peer_progress = peer_progress};
  if (workload.last_step) {
    const std::chrono::duration<double> age(std::clamp(WallSeconds() - *workload.last_step, 0.0, 1e9));
    look.since_last_step = std::chrono::duration_cast<Clock::duration>(age);
  }
  Verdict verdict = record.work.Observe(look);
  if (of_life && (of_life->nuance != Nuance::kUnmeasured || verdict.health != Health::kPaused))
    return std::move(*of_life);
  if (verdict.health == Health::kIdle && !roster.unreadable.empty()) return {Health::kUnknown, roster.unreadable};
  // What is halted has been named already.
  if (verdict.health == Health::kStalled && record.halted.empty() && roster.engines.marked && look.engines.size() == 1)
    verdict.reason += "; its engine is " + look.engines.front();
  return verdict;
}

void Monitor::Share(const RankFacts& root, const std::map<RankId, RankFacts>& ranks) {
  std::vector<const Workload*> workloads;
  workloads.reserve(ranks.size());
  for (const auto& [rank, facts] : ranks) workloads.push_back(facts.workload.get());
  Signals shared = SharedSignals(*root.workload, workloads);
  const std::lock_guard lock(mutex_);
  if (root.serial < shared_serial_) return;
  shared_serial_ = root.serial;
  if (!commons_.signals || *commons_.signals != shared) commons_.signals = std::make_shared<Signals>(std::move(shared));
}

void Monitor::Hear(RankId rank, Testimony testimony) {
  const std::shared_ptr<RankRecord> record = RecordOf(rank);
  const std::lock_guard lock(record->mutex);
  record->testimony = std::move(testimony);
}

Testimony Monitor::TestimonyOf(RankId rank) {
  const std::shared_ptr<RankRecord> record = RecordOf(rank);
  const std::lock_guard lock(record->mutex);
  return record->testimony;
}

void Monitor::Adopt(RankId rank, Judgement judgement) {
  const std::shared_ptr<RankRecord> record = RecordOf(rank);
  const std::lock_guard lock(record->mutex);
  record->judgement = std::move(judgement);
  record->is_adopted = true;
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
