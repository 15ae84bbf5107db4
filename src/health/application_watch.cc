#include "multiproc/health/application_watch.h"

#include <algorithm>

namespace multiproc::health {

using namespace std::chrono_literals;

void ApplicationWatch::Note(const RankFacts& facts, const FileId& directory) {
  constexpr std::size_t kMostCommands = 16;
  if (std::exchange(traces_.directory, directory) != directory || facts.shards.MostAlive() != Liveness::kDead) {
    needed_scan_ = 0;
    sighting_.reset();
  }
  has_had_shards_ = has_had_shards_ || facts.shards.total() > 0;
  newest_birth_ns_ = std::max(newest_birth_ns_, facts.newest_birth_ns);
  if (facts.owner) shards_owner_ = facts.owner;
  if (facts.shards[Liveness::kAlive] > 0) traces_.writers_hidden = facts.processes.empty();
  for (const host::Identity& writer : facts.processes) {
    if (traces_.commands.size() >= kMostCommands) traces_.commands.clear();
    traces_.commands.insert(writer.command);
  }
}

Sighting ApplicationWatch::Look(const FileStatus& directory, const ScanAccess& access, Clock::time_point now) {
  if (sighting_ && sighting_->process) {
    if (!host::HasEnded(*sighting_->process)) return *sighting_;
    needed_scan_ = 0;
    sighting_.reset();
  }
  // No event tells of a process that starts and writes nothing. So we look again, though seldom if nobody asks.
  const Clock::duration cost = access.scanner.cost();
  const auto pause = access.in_background ? std::clamp<Clock::duration>(2000 * cost, 1s, 60s)
                                          : std::min<Clock::duration>(100 * cost, 2s);
  const bool asks = needed_scan_ == 0 || now - asked_ >= pause;
  if (needed_scan_ == 0) needed_scan_ = access.number;
  if (asks) {
    asked_ = now;
    access.scanner.Await(access.number, access.deadline);
  }
  if (const auto scan = access.scanner.latest(); scan && scan->number >= needed_scan_) {
    traces_.owner = shards_owner_.value_or(directory.owner);
    traces_.last_change_ns = newest_birth_ns_ != 0 ? newest_birth_ns_ : directory.modified_ns;
    sighting_ = FindApplication(*scan, traces_);
    needed_scan_ = scan->number + 1;
  }
  return sighting_.value_or(Sighting{.doubt = "the host's processes have not been looked at yet"});
}

}  // namespace multiproc::health
