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
  traces_.newest_birth_ns = std::max(traces_.newest_birth_ns, facts.newest_birth_ns);
  if (facts.owner) shards_owner_ = facts.owner;
  if (facts.shards[Liveness::kAlive] > 0) traces_.writers_hidden = facts.processes.empty();
  for (const process::Identity& writer : facts.processes) {
    if (traces_.commands.size() >= kMostCommands) traces_.commands.clear();
    traces_.commands.insert(writer.command);
  }
}

Sighting ApplicationWatch::Look(uid_t owner, const ScanAccess& access, Clock::time_point now) {
  if (sighting_ && sighting_->process) {
    if (!process::HasEnded(*sighting_->process)) return *sighting_;
    needed_scan_ = 0;
    sighting_.reset();
  }
  const bool is_news = needed_scan_ == 0;
  if (is_news) needed_scan_ = access.number;
  const auto scan = is_news ? access.scanner.Await(needed_scan_, access.deadline) : access.scanner.latest();
  if (scan && scan->number >= needed_scan_) {
    traces_.owner = shards_owner_.value_or(owner);
    sighting_ = FindApplication(*scan, traces_);
    needed_scan_ = scan->number + 1;
  }
  if (!sighting_) return {.doubt = "the host's processes have not been looked at yet"};
  // No event tells of a process that starts and writes nothing.
  if (is_news || (!sighting_->process && now >= next_scan_)) {
    if (!is_news) access.scanner.ScanInBackground();
    next_scan_ = now + std::clamp<Clock::duration>(2000 * access.scanner.cost(), 1s, 60s);
  }
  return *sighting_;
}

}  // namespace multiproc::health
