// The part of `Store` that takes in the tree's changes, and says which directories make up the service.

#include <algorithm>

#include <fmt/core.h>

#include "multiproc/base/result.h"
#include "multiproc/base/text.h"
#include "multiproc/store/store.h"

namespace multiproc::store {
namespace {

using locate::DirectoryInfo;

Status CheckRoot(const Overview& overview, const locate::RootChoice& choice) {
  for (const auto& [rank, error] : overview.failures) {
    if (error.cause == Cause::kUntrusted) return error.Reworded("passed over for its owner: " + error.message);
    if (!rank || error.cause == Cause::kExhausted) return error.Reworded("cannot read " + error.message);
  }
  if (!overview.directories.empty()) return {};
  const std::string& root = overview.root;
  if (!root.empty())
    return Error{Stat(root) ? root + " is not a directory" : "there is no directory " + root, Cause::kNotFound};
  const locate::Layout& layout = overview.options->layout;
  if (!choice.also_live.empty())
    return Error{fmt::format("{} finds several services: {}", layout.RootsText(), Join(choice.also_live, ", "))};
  std::string message = (layout.roots.size() == 1 ? "no directory matches the glob " : "no directory matches any of ") +
                        layout.RootsText();
  if (layout.discover) message = layout.RootsText() + " finds no running service";
  if (!choice.hidden_users.empty()) message += "; cannot look into processes of " + Join(choice.hidden_users, ", ");
  if (!choice.untrusted.empty())
    message += "; passed over for their owner (see root_owner): " + Join(choice.untrusted, ", ");
  return Error{message, Cause::kNotFound};
}

}  // namespace

void Store::ApplyWithin(DirectoryRefresher& refresher, std::span<const locate::Move> moves) {
  for (const locate::Move& move : moves) {
    CHECK(!move.crosses_directories());
    DirectoryRefresher::Apply(move, move.from != locate::kNowhere ? &refresher : nullptr,
                              move.to != locate::kNowhere ? &refresher : nullptr);
  }
}

// A shard that crosses to another directory would be counted twice, or not at all, by a refresh that had read one of
// the two and not the other. So such changes wait until no refresh is under way.
void Store::Sync(const Demand& demand, Clock::time_point deadline) {
  std::vector<std::unique_ptr<TrackedDirectory>> departed;  // They are freed after the locks are.
  for (bool alone = false;; alone = true) {
    std::unique_lock arrangement(arrangement_mutex_, std::defer_lock);
    if (alone) arrangement.lock();
    const std::lock_guard tree(tree_mutex_);
    // Only a refresh that was under way when a shard left can have seen it in its old place.
    if (!alone && tree_.has_departed_files() && std::unique_lock(arrangement_mutex_, std::try_to_lock))
      tree_.ForgetDepartedFiles();
    FollowRoot(demand.now);
    const Status synced = tree_.Sync(demand.only.value_or(std::nullopt), deadline);
    const auto must_leave = [this](const auto& closed) { return MustLeave(closed.second); };
    if (!alone && (tree_.is_rearranged() || std::ranges::any_of(closed_, must_leave))) continue;
    locate::Changes changes = tree_.TakeChanges();
    if (alone) Rearrange(changes, departed);
    Distribute(std::move(changes), synced);
    return;
  }
}

/// Applies the moves at once. It also needs `arrangement_mutex_` to itself, which stands in for every directory's.
void Store::Rearrange(locate::Changes& changes, std::vector<std::unique_ptr<TrackedDirectory>>& departed) {
  for (const auto& [id, entry] : entries_) ApplyWithin(entry->refresher, std::exchange(entry->moves, {}));
  const auto refresher_of = [this](locate::DirectoryId id) {
    return id != locate::kNowhere ? &EntryOf(id).refresher : nullptr;
  };
  for (locate::Move& move : std::exchange(changes.moves, {})) {
    MoveTouch(move);
    DirectoryRefresher::Apply(move, refresher_of(move.from), refresher_of(move.to));
  }
  for (const locate::DirectoryId id : std::exchange(changes.departed, {})) Close(id, departed);
  HandOver(departed);
  changes.directories_changed = true;
  ++changes_;
}

/// What has been done to a shard, and not yet applied, goes where the shard goes.
void Store::MoveTouch(locate::Move& move) {
  if (move.from == locate::kNowhere || move.from == move.to) return;
  locate::Touches& waiting = EntryOf(move.from).touches;
  const locate::Touch touch = TouchOf(waiting, move.file.id);
  move.last |= touch;
  if (waiting.erase(move.file.id) > 0 && move.to != locate::kNowhere) EntryOf(move.to).touches[move.file.id] |= touch;
}

/// Leaves each change with its directory, for the next refresh of that to apply.
void Store::Distribute(locate::Changes changes, const Status& synced) {
  CHECK(changes.departed.empty());
  changes_ += changes.moves.size();
  for (locate::Move& move : changes.moves) {
    MoveTouch(move);
    EntryOf(move.to != locate::kNowhere ? move.to : move.from).moves.push_back(std::move(move));
  }
  for (const auto& [directory, touches] : changes.touches) {
    locate::Touches& waiting = EntryOf(directory).touches;
    for (const auto& [file, touch] : touches) waiting[file] |= touch;
  }
  if (changes.directories_changed || !synced || !overview_->status || overview_->options != options_) Publish(synced);
}

void Store::Publish(const Status& synced) {
  const locate::DirectorySet& found = tree_.directory_set();
  const auto overview = std::make_shared<Overview>(Overview{.options = options_,
                                                            .root = choice_->path,
                                                            .failures = found.failures(),
                                                            .ignored = found.ignored(),
                                                            .missed_rank = found.missed_rank()});
  for (const locate::Directory& directory : found.directories()) {
    if (directory.in_layout) overview->directories.push_back(static_cast<const DirectoryInfo&>(directory));
  }
  for (const auto& [rank, closed] : closed_) {
    if (rank && closed.remains.has_kept && !found.directories().empty()) overview->directories.push_back(closed.info);
  }
  std::ranges::stable_sort(overview->directories, {}, &DirectoryInfo::rank);
  overview->status = synced ? CheckRoot(*overview, *choice_) : synced;
  for (const auto& [id, entry] : entries_) entry->info = nullptr;
  for (const DirectoryInfo& directory : overview->directories) EntryOf(directory.id).info = &directory;
  overview_ = overview;
}

}  // namespace multiproc::store
