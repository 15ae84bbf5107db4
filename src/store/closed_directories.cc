// The part of Store that follows directories which were deleted under their writers. A rank's is still served if its
// shards are kept. One that takes its path inherits them.
#include <algorithm>

#include "multiproc/store/store.h"

namespace multiproc::store {

/// Like `HandOver`, it needs `tree_mutex_`, and `arrangement_mutex_` to itself.
void Store::Close(locate::DirectoryId id, std::vector<std::unique_ptr<TrackedDirectory>>& departed) {
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return;
  const locate::DirectoryInfo* info = entry->second->info;
  auto remains = info != nullptr && !closed_.contains(info->rank) ? entry->second->refresher.Close() : std::nullopt;
  const std::shared_ptr<const roster::Roster> roster = entry->second->refresher.ranks().RosterOf(std::nullopt);
  if (info != nullptr && (!info->rank || options_->layout.expected.contains(*info->rank)))
    former_rosters_[info->rank] = roster;
  if (remains) {
    closed_[info->rank] = {*info, overview_->root, std::move(*remains), roster, Clock::now()};
  } else {
    departed.push_back(std::move(entries_.extract(entry).mapped()));
  }
}

bool Store::MustLeave(const Closed& closed) const {
  const auto has_its_rank = [&](const locate::Directory& other) {
    return other.in_layout && other.rank == closed.info.rank;
  };
  return closed.is_over || closed.root != choice_->path ||
         std::ranges::any_of(tree_.directory_set().directories(), has_its_rank);
}

void Store::HandOver(std::vector<std::unique_ptr<TrackedDirectory>>& departed) {
  std::erase_if(closed_, [&](const auto& by_rank) {
    const Closed& closed = by_rank.second;
    if (!MustLeave(closed)) return false;
    TrackedDirectory& entry = *departed.emplace_back(std::move(entries_.extract(closed.info.id).mapped()));
    for (const locate::Directory& successor : tree_.directory_set().directories()) {
      if (successor.in_layout && successor.path == closed.info.path)
        EntryOf(successor.id).refresher.Inherit(entry.refresher);
    }
    return true;
  });
}

void Store::ReportClosed(Clock::time_point now, Refreshed& refreshed) {
  closed_writers_.Advance(now);
  for (auto& [rank, closed] : closed_) {
    std::set<host::Identity> running = closed.remains.writers;
    std::erase_if(running, [this](const host::Identity& writer) { return !closed_writers_.Runs(writer); });
    if (const auto process = closed.roster->FindRunningOn(running)) refreshed.running_on[rank] = *process;
    if (closed.remains.has_kept) continue;
    closed.is_over = closed.remains.writers.empty() ? now > closed.since + kLossRemembered : running.empty();
    if (!closed.is_over) refreshed.deleted[closed.info.path] = closed.remains.deleted;
  }
}

}  // namespace multiproc::store
