#include "multiproc/store/store.h"

#include <algorithm>
#include <cstdlib>

#include "multiproc/base/log.h"
#include "multiproc/base/result.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;
using locate::DirectoryInfo;

/// How long a refresh goes on chasing files that move.
constexpr auto kPatience = 5s;

std::span<const DirectoryInfo> DirectoriesOf(const Overview& overview, const Scope& only) {
  if (!only || overview.may_split_root()) return overview.directories;
  return std::ranges::equal_range(overview.directories, *only, {}, &DirectoryInfo::rank);
}

std::int64_t NewestBirth(const Index& index) {
  std::int64_t newest = 0;
  for (const auto& [file, shard] : index.shards()) newest = std::max(newest, shard->file.born_ns());
  return newest;
}

}  // namespace

void Store::Configure(Options options) {
  const std::lock_guard lock(tree_mutex_);
  options_ = std::make_shared<const Options>(std::move(options));
  const locate::Layout& layout = options_->layout;
  discovers_ = (layout.discover && layout.has_choice()) || layout.follows_command();

  chooser_.Configure(options_->layout, options_->criteria->marker, options_->probe_liveness);
  choice_ = std::make_shared<const locate::RootChoice>(chooser_.choice());
  tree_.Aim(options_->layout, choice_->path, options_->limits);
}

void Store::Resume(SavedCounts saved) {
  const std::lock_guard lock(tree_mutex_);
  saved_ = std::move(saved);
}

SavedCounts Store::Save(SavingRoom& room) {
  const std::shared_lock arrangement(arrangement_mutex_);
  std::unique_lock tree(tree_mutex_);
  const std::shared_ptr<const Overview> overview = overview_;
  SavedCounts saved;
  for (const DirectoryInfo& directory : overview->directories) {
    TrackedDirectory& entry = *entries_.at(directory.id);
    tree.unlock();
    {
      const std::lock_guard lock(entry.mutex);
      saved.push_back(entry.refresher.Save(directory.file, room));
    }
    tree.lock();
  }
  return saved;
}

void Store::Rescan() {
  const std::lock_guard lock(tree_mutex_);
  tree_.Rescan();
}

Refreshed Store::Refresh(const Demand& demand, const Visitor& visit) {
  try {
    return TryRefresh(demand, visit);
  } catch (const std::bad_alloc&) {
    // The budget keeps the store far from this, and an index that was left half changed would give wrong numbers.
    log::Error("the kernel refused memory that limits.memory allows; was the process's limit lowered while it ran?");
    std::_Exit(EXIT_FAILURE);
  }
}

Refreshed Store::TryRefresh(const Demand& demand, const Visitor& visit) {
  const auto deadline = Clock::now() + kPatience;
  // What a refresh learns may move the root, and so may what it then learns of the new one. Likewise, one table may
  // raise a question for the next.
  int root_changes_left = 2;
  int waits_left = 2;
  if (discovers_) Discover(demand);
  for (int attempt = 0;; ++attempt) {
    Sync(demand, std::max(deadline, Clock::now() + 1s));
    std::shared_lock arrangement(arrangement_mutex_);
    std::unique_lock tree(tree_mutex_);
    const std::shared_ptr<const Overview> overview = overview_;
    tree.unlock();
    Progress progress{.status = overview->status, .ranks_from_label = overview->may_split_root()};
    for (const DirectoryInfo& directory : DirectoriesOf(*overview, demand.only))
      RefreshDirectory(directory, *overview, demand, visit, progress);
    if (progress.status && progress.misplaced) {
      if (attempt <= 4 || Clock::now() <= deadline) continue;
      progress.status = Error{"shards keep being renamed or removed", Cause::kKeepsChanging};
    }
    if (progress.status && AwaitTable(progress, demand, waits_left-- > 0)) continue;
    tree.lock();
    if (progress.status && root_changes_left > 0) {
      FollowRoot(demand.now);
      if (choice_->path != overview->root) {
        --root_changes_left;
        waits_left = 2;
        continue;
      }
    }
    return Conclude(overview, demand, std::move(progress));
  }
}

/// Returns whether there is a new table of the host's processes to refresh by.
bool Store::AwaitTable(const Progress& progress, const Demand& demand, bool may_wait) {
  Clock::duration patience = awaits_tables_ ? 10s : progress.phase_is_from_table ? 200ms : 0s;
  if (!may_wait || demand.families == Families::kNone) patience = {};
  if (progress.awaited_table != 0) return host_.Ask(progress.awaited_table, patience);
  // No event tells of a process that starts or ends with no shard open.
  if (!progress.phase_is_from_table || demand.families == Families::kNone) return false;
  if (demand.in_background) host_.Doubt();
  return !demand.in_background && host_.Want(patience);
}

void Store::Discover(const Demand& demand) {
  std::unique_lock tree(tree_mutex_);
  const std::shared_ptr<const Options> options = options_;
  const bool for_command = options->layout.follows_command();
  if (!demand.in_background && (for_command || chooser_.has_service())) return;
  const std::string followed = choice_->path;
  tree.unlock();
  if (awaits_tables_ && !host_.latest()) host_.Ask(NextSerial(), 10s);
  // Nor does any tell of a new service.
  host_.Doubt();
  locate::Discovered found =
      discovery_.Update(options->layout, host_.latest(), followed, demand.in_background || !awaits_tables_);
  // An inference server has shards open for as long as it runs, and may leave orphans that name its directory.
  if (options->is_for_a_server) found.named.clear();
  tree.lock();
  if (options_->layout != options->layout) return;
  if (for_command) {
    Follow(chooser_.ChooseForCommand(found));
  } else if (options->layout.discover) {
    chooser_.SetDiscovered(std::move(found));
  }
}

roster::Activity Store::ServedActivity() {
  roster::Activity served;
  for (const DirectoryInfo& directory : overview_->directories) {
    const std::optional<roster::Activity>& activity = EntryOf(directory.id).activity;
    if (!activity) return {};  // The chooser checks a dead run for itself.
    served += *activity;
  }
  return served;
}

void Store::Follow(const locate::RootChoice& choice) {
  if (choice.path != choice_->path) tree_.Aim(options_->layout, choice.path, options_->limits);
  if (choice != *choice_) choice_ = std::make_shared<const locate::RootChoice>(choice);
}

void Store::FollowRoot(Clock::time_point now) {
  // Until the tree has caught up with the last choice, what we know is of another run.
  if (options_->layout.has_choice() && choice_->path == overview_->root) Follow(chooser_.Choose(ServedActivity(), now));
}

Store::TrackedDirectory& Store::EntryOf(locate::DirectoryId id) {
  std::unique_ptr<TrackedDirectory>& entry = entries_[id];
  if (!entry) {
    entry = std::make_unique<TrackedDirectory>(memory_);
    entry->refresher.Configure(options_);
  }
  return *entry;
}

void Store::Progress::Add(DirectoryRefresher& refreshed, const Scope& only) {
  DirectoryRanks& ranks = refreshed.ranks();
  for (const RankId part : ranks.PartsIn(only)) {
    const roster::Roster& roster = *ranks.RosterOf(part);
    awaited_table = std::max(awaited_table, roster.awaited_table);
    phase_is_from_table = phase_is_from_table || roster.phase_is_from_table;
  }
  if (!ranks_from_label) return;
  ranks_from_label = ranks.are_from_label();
  running_on = ranks.RosterOf(std::nullopt)->FindRunningOn(refreshed.deletions().running_on());
}

void Store::RefreshDirectory(const DirectoryInfo& directory, const Overview& overview, const Demand& demand,
                             const Visitor& visit, Progress& progress) {
  std::unique_lock tree(tree_mutex_);
  TrackedDirectory& entry = *entries_.at(directory.id);
  tree.unlock();
  const std::lock_guard lock(entry.mutex);

  // The changes go with the latest overview, which another refresh may have published since ours.
  tree.lock();
  const std::shared_ptr<const Overview> latest = overview_;
  const DirectoryInfo& present = entry.info != nullptr ? *entry.info : directory;
  const std::vector<locate::Move> moves = std::exchange(entry.moves, {});
  if (progress.status) progress.status = latest->status;
  locate::Touches touches = progress.status ? std::exchange(entry.touches, {}) : locate::Touches();
  std::optional<SavedDirectory> saved;
  if (const auto its = std::ranges::find(saved_, present.file, &SavedDirectory::file);
      its != saved_.end() && progress.status) {
    saved = std::move(*its);
    saved_.erase(its);
  }
  auto former = entry.activity || !progress.status ? decltype(former_rosters_)::node_type()
                                                   : former_rosters_.extract(present.rank);
  tree.unlock();
  if (former) entry.refresher.ranks().Succeed(std::move(former.mapped()));
  entry.refresher.Configure(latest->options);
  ApplyWithin(entry.refresher, moves);
  if (!progress.status) return;
  // Another refresh may meanwhile pass the tree's news on to this entry.
  const auto forget_opens = [this, &entry](const FileId& file) {
    const std::lock_guard asking(tree_mutex_);
    return tree_.ForgetOpens(file) || TouchOf(entry.touches, file).opened;
  };
  const auto has_changed = [this, &entry](const FileId& file) {
    const std::lock_guard asking(tree_mutex_);
    return tree_.HasChanged(file) || TouchOf(entry.touches, file).changed;
  };
  const auto is_in_tree = [this](const FileId& file) {
    const std::lock_guard asking(tree_mutex_);
    return tree_.Has(file);
  };
  const std::shared_ptr<const host::ProcessTable> table = host_.latest();
  const Overview& applied = latest->directories.empty() ? overview : *latest;
  const DirectoryRefresher::Outcome outcome =
      entry.refresher.Refresh({present, applied, demand, std::move(touches), table.get(), forget_opens, has_changed,
                               saved ? &*saved : nullptr, is_in_tree});
  if (outcome.may_have_new_writers) host_.Doubt();
  if (outcome.exhaustion) progress.status = *outcome.exhaustion;
  // Ranks that go by two overviews could repeat or be out of order, so the refresh starts again.
  const bool has_other_ranks = present.rank != directory.rank || applied.may_split_root() != overview.may_split_root();
  progress.misplaced = progress.misplaced || has_other_ranks || !outcome.misplaced.empty();

  DirectoryRanks& ranks = entry.refresher.ranks();
  const Index& index = entry.refresher.index();
  progress.awaited_table = std::max(progress.awaited_table, outcome.awaited_table);
  progress.Add(entry.refresher, demand.only);
  const bool has_rival = overview.has_rank_directories() && DirectoriesOf(overview, Only(directory.rank)).size() > 1;
  const bool is_compared = has_rival || latest->options->layout.has_choice();
  roster::Activity activity = is_compared ? ranks.activity() : roster::Activity();
  const std::int64_t newest_birth_ns = has_rival ? NewestBirth(index) : 0;

  tree.lock();
  for (const std::string& name : outcome.misplaced) tree_.Doubt(directory.id, name);
  probes_ += outcome.probes;
  resumed_ = resumed_ || outcome.resumed;
  if (const auto closed = closed_.find(directory.rank); closed != closed_.end() && index.shards().empty())
    closed->second.is_over = closed->second.is_over || closed->second.info.id == directory.id;
  if (std::exchange(entry.serial, index.serial()) != index.serial()) ++changes_;
  entry.activity = std::move(activity);
  entry.newest_birth_ns = newest_birth_ns;
  tree.unlock();
  if (visit && progress.status && !progress.misplaced && demand.families != Families::kNone)
    ranks.ForEach(directory, demand, entry.refresher.deletions().summary(), visit);
}

/// That with a live engine, else with a live writer, else with the newest shard. The one being served wins a tie
/// between live ones.
const DirectoryInfo& Store::ChooseInUse(std::span<const DirectoryInfo> rivals) {
  const auto claim = [this](const DirectoryInfo& rival) {
    const TrackedDirectory& entry = EntryOf(rival.id);
    const roster::Activity activity = entry.activity.value_or(roster::Activity());
    const bool alive = activity.writer == Liveness::kAlive;
    return std::tuple(activity.has_live_engine(), alive, alive && entry.is_served, activity.writer != Liveness::kDead,
                      entry.newest_birth_ns);
  };
  return *std::ranges::max_element(rivals, {}, claim);
}

Refreshed Store::Conclude(std::shared_ptr<const Overview> overview, const Demand& demand, Progress progress) {
  const bool succeeded = static_cast<bool>(progress.status);
  if (std::exchange(last_succeeded_, succeeded) != succeeded) ++changes_;
  Refreshed refreshed{.status = std::move(progress.status),
                      .choice = choice_,
                      .processes = host_.latest(),
                      .ranks_from_label = progress.ranks_from_label,
                      .root_changed = overview->root == choice_->path && overview->root != last_root_,
                      .resumed = resumed_,
                      .memory_used = memory_.used(),
                      .changes = changes_,
                      .probes = probes_,
                      .overflows = tree_.overflows()};
  if (refreshed.root_changed) last_root_ = overview->root;
  if (progress.running_on) refreshed.running_on[std::nullopt] = *progress.running_on;
  for (auto rest = DirectoriesOf(*overview, demand.only); !rest.empty();) {
    const auto rivals = DirectoriesOf(*overview, Only(rest.front().rank));
    rest = rest.subspan(rivals.size());
    const DirectoryInfo& in_use = ChooseInUse(rivals);
    for (const DirectoryInfo& rival : rivals) {
      EntryOf(rival.id).is_served = &rival == &in_use;
      (&rival == &in_use ? refreshed.served : refreshed.unused).push_back(&rival);
    }
  }
  refreshed.overview = std::move(overview);
  if (demand.families != Families::kNone) ReportClosed(demand.now, refreshed);
  return refreshed;
}

}  // namespace multiproc::store
