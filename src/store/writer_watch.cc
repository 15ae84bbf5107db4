#include "multiproc/store/writer_watch.h"

#include <algorithm>

#include "multiproc/base/text.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;
using roster::ScanNeed;

/// For verdicts that only a scan can confirm, and that a write would overturn anyway.
constexpr auto kSlowScanInterval = 10s;

}  // namespace

void WriterWatch::Note(TrackedShard& shard) {
  if (shard.writer.process && !std::exchange(ids_are_pids_, true)) processes_.Restart(Clock::now());
  if (shard.writer.scan != ScanNeed::kNone) {
    needing_scan_.insert(&shard);
  } else if (!needing_scan_.empty()) {
    needing_scan_.erase(&shard);
  }
}

std::vector<TrackedShard*> WriterWatch::TakeClosing(Clock::time_point now) {
  std::vector<TrackedShard*> due;
  for (const auto& [shard, closed] : std::exchange(closing_, {})) {
    if (shard->state != snapshot::ShardState::kActive) continue;
    due.push_back(shard);
    if (now < closed + roster::ProcessWatch::kRound) closing_[shard] = closed;
  }
  return due;
}

WriterWatch::Due WriterWatch::FindDue(std::span<TrackedShard* const> unfixed, bool whole, Clock::time_point now) {
  Due due;
  const bool slow_scan_is_due = now >= next_slow_scan_;
  const bool turnover = slow_scan_is_due && whole && std::exchange(turnover_, false);
  for (TrackedShard* shard : unfixed) {
    const roster::WriterState& writer = shard->writer;
    if (writer.process) {
      if (!processes_.Runs(*writer.process)) due.to_probe.push_back(shard);
      continue;
    }
    const bool has_lease = IsAnswer(writer.lease);
    if (has_lease) due.to_probe.push_back(shard);
    const bool may_be_ended = writer.evidence == Evidence::kOtherProcessHolds &&
                              (!has_lease || (ids_are_pids_ && ParseIndex(shard->name.id)));
    const bool may_be_taken_up = (writer.opened || turnover) && writer.is_presumed_dead() && slow_scan_is_due;
    if (may_be_ended || may_be_taken_up) due.to_doubt.push_back(shard);
  }
  return due;
}

WriterWatch::Observations WriterWatch::ReadScan(const host::ProcessTable& table, bool has_engines,
                                                Clock::time_point now) {
  std::vector<TrackedShard*> answered;
  std::ranges::copy_if(needing_scan_, std::back_inserter(answered), [&](const TrackedShard* shard) {
    return shard->writer.scan == ScanNeed::kAwaited && shard->writer.awaited_scan <= table.as_of;
  });
  const auto read = [&](const TrackedShard* shard) {
    return roster::ReadScan(table, shard->file, shard->name.id, {ids_are_pids_, has_engines});
  };
  ids_are_pids_ =
      ids_are_pids_ || std::ranges::any_of(answered, [&](auto* shard) { return read(shard).holder.has_value(); });
  Observations observations;
  for (TrackedShard* shard : answered) observations.emplace_back(shard, read(shard));
  if (!answered.empty()) next_slow_scan_ = now + kSlowScanInterval;
  return observations;
}

WriterWatch::Observations WriterWatch::RequestScan(std::uint64_t number) const {
  Observations observations;
  for (TrackedShard* shard : needing_scan_) {
    if (shard->writer.scan == ScanNeed::kWanted) observations.emplace_back(shard, roster::ScanRequested{number});
  }
  return observations;
}

}  // namespace multiproc::store
