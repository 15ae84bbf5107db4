#include "writer_finder.h"

#include <algorithm>

namespace multiproc::service {
namespace {

std::set<RankId> RanksOf(const snapshot::Shard* shard, const snapshot::Snapshot& snapshot, RankId directory) {
  std::set<RankId> ranks;
  for (const auto& [rank, shards] : snapshot.ranks) {
    if (!directory && shards.contains(shard)) ranks.insert(rank);
  }
  return ranks.empty() ? std::set{directory} : ranks;
}

}  // namespace

void WriterFinder::RequestScan(const snapshot::Snapshot& snapshot, host::Scanner& scanner, bool can_wait) {
  const std::uint64_t next = scanner.next_number();
  const auto known = std::exchange(first_scans_, {});
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (shard->dead() || shard->process) continue;
    const auto first = known.find(shard->file.id);
    first_scans_[shard->file.id] = first != known.end() ? first->second : next;
  }
  if (std::ranges::any_of(first_scans_, [&](const auto& first) { return first.second == next; }))
    can_wait ? scanner.Await(next, Clock::now() + std::chrono::seconds(10)) : scanner.ScanInBackground();
}

host::Writers WriterFinder::Find(const snapshot::Snapshot& snapshot, RankId rank, host::Scanner& scanner,
                                 bool can_wait) {
  RequestScan(snapshot, scanner, can_wait);
  const auto scan = scanner.latest();
  // A process may take up a shard that is in use, which asks only for the lighter scan.
  const auto newest = scanner.latest_holders();
  host::Writers writers;
  std::set<RankId> doubtful;
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (shard->dead()) continue;
    const std::set<RankId> ranks = RanksOf(shard, snapshot, rank);
    const auto add = [&](const host::Identity& writer) { writers.ranks[writer].insert(ranks.begin(), ranks.end()); };
    if (shard->process) {
      add(*shard->process);
    } else if (scan) {
      const auto holders = newest->HoldersOf(shard->file.id);
      for (const host::HostScan::Holder& holder : holders) {
        if (holder.writes || std::ranges::none_of(holders, &host::HostScan::Holder::writes)) add(holder.process);
      }
      if (holders.empty() && scan->number >= first_scans_.at(shard->file.id))
        (shard->liveness == Liveness::kAlive ? writers.unseen : doubtful).insert(ranks.begin(), ranks.end());
    }
  }
  // Where liveness is unknown, the shards that nobody is seen to hold are taken for those of dead writers.
  if (writers.ranks.empty()) writers.unseen.merge(doubtful);
  return writers;
}

}  // namespace multiproc::service
