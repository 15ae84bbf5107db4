#include "multiproc/store/root_chooser.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "multiproc/shard/name.h"
#include "multiproc/watch/folder.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;
using liveness::State;

/// File times are coarse: a directory changed this lately may change again and keep its mtime.
bool IsRecent(std::int64_t modified_ns) { return std::abs(WallNanoseconds() - modified_ns) < 50'000'000; }

std::int64_t ModifiedAt(const std::string& path) {
  const auto status = Stat(path);
  return status ? status->modified_ns : 0;
}

State ProbeShard(const std::string& path) {
  const auto status = StatLink(path);
  if (!status || !S_ISREG(status->mode)) return State::kDead;
  const auto file = OpenEntry(AT_FDCWD, path);
  const auto lease = file ? liveness::ProbeLease(*file) : liveness::Lease::kRefused;
  if (lease == liveness::Lease::kRefused) return State::kUnknown;
  return lease == liveness::Lease::kHeld ? State::kAlive : State::kDead;
}

/// The liveliest shard under `sites`; `witness` becomes its path.
State ProbeSites(const std::vector<watch::Site>& sites, std::string& witness) {
  for (const watch::Site& site : sites) {
    const auto directory = OpenDirectory(site.path);
    if (!directory && IsAbsence(directory.error())) continue;
    const auto entries = directory ? ListDirectory(*directory) : directory.error();
    if (!entries || watch::IsRemote(*directory)) return State::kUnknown;
    for (const DirectoryEntry& entry : *entries) {
      if (!shard::ParseName(entry.name)) continue;
      witness = site.path + '/' + entry.name;
      if (const State state = ProbeShard(witness); state != State::kDead) return state;
    }
  }
  witness.clear();
  return State::kDead;
}

}  // namespace

void RootChooser::Configure(const watch::Layout& layout, bool probe) {
  if (layout.root != layout_.root) choice_ = {.path = watch::IsGlob(layout.root) ? "" : layout.root};
  layout_ = layout;
  probe_ = probe;
  unsettled_ = true;
}

bool RootChooser::IsDue(State current) {
  const std::string& glob = layout_.root;
  const std::int64_t modified = ModifiedAt(glob.substr(0, glob.rfind('/', glob.find_first_of("*?[")) + 1));
  const bool due =
      unsettled_ || modified != parent_modified_ns_ || current != last_state_ || Clock::now() - chosen_ > 1s;
  parent_modified_ns_ = modified;
  last_state_ = current;
  if (due) unsettled_ = IsRecent(modified);
  return due;
}

/// The trusted directories that match, newest first.
std::vector<std::string> RootChooser::ListMatches() {
  const auto trusted = [&](uid_t owner) { return owner == 0 || owner == ::geteuid() || owner == layout_.root_owner; };
  const std::vector<std::string> paths = ExpandGlob(layout_.root);
  std::set<std::pair<std::int64_t, std::string>, std::greater<>> matches;
  for (const std::string& path : paths) {
    const auto link = StatLink(path);
    const auto target = Stat(path);
    if (!link || !target || !S_ISDIR(target->mode)) continue;
    if (trusted(link->owner) && trusted(target->owner)) {
      matches.emplace(target->born_ns(), path);
    } else {
      choice_.untrusted.push_back(path + " (" + UserName(trusted(link->owner) ? target->owner : link->owner) + ")");
    }
  }
  // Ranks that lie beside their root can match the glob too.
  std::set<std::string> ranks;
  if (!layout_.rank_dir.starts_with("{root}/")) {
    for (const auto& [born, path] : matches) {
      for (const watch::Site& site : watch::FindSites(layout_, path)) {
        if (site.rank) ranks.insert(site.path);
      }
    }
  }
  std::vector<std::string> runs;
  for (const auto& [born, path] : matches) {
    if (!ranks.contains(path)) runs.push_back(path);
  }
  return runs;
}

State RootChooser::Probe(const std::string& path, Run& run) const {
  if (!probe_) return State::kUnknown;
  if (!run.witness.empty() && ProbeShard(run.witness) == run.state) return run.state;
  const std::vector<watch::Site> sites = watch::FindSites(layout_, path);
  std::int64_t modified = 0;
  for (const watch::Site& site : sites) modified = std::max(modified, ModifiedAt(site.path));
  // A dead run comes back by creating shards, save for the rare writer that reuses an id.
  if (run.state == State::kDead && modified == run.modified_ns && Clock::now() - run.probed < 60s) return run.state;
  run.state = ProbeSites(sites, run.witness);
  run.modified_ns = IsRecent(modified) ? 0 : modified;
  run.probed = Clock::now();
  return run.state;
}

const RootChoice& RootChooser::Choose(State current) {
  if (!watch::IsGlob(layout_.root) || !IsDue(current)) return choice_;
  chosen_ = Clock::now();
  const std::string previous = std::exchange(choice_, {}).path;
  const std::vector<std::string> matches = ListMatches();

  std::map<std::string, Run> runs;
  std::vector<State> states;
  for (const std::string& path : matches) {
    Run& run = runs[path] = runs_[path];
    if (path == previous) run = {};
    // Of a run that has just been chosen, the store knows nothing yet; so its "dead" is checked.
    states.push_back(path == previous && current != State::kDead ? current : Probe(path, run));
  }
  runs_ = std::move(runs);
  if (matches.empty()) return choice_;

  auto best = std::ranges::find_if(states, [](State state) { return state != State::kDead; });
  if (best == states.end()) best = states.begin();
  const auto chosen = static_cast<std::size_t>(best - states.begin());
  choice_.path = matches[chosen];
  unsettled_ = unsettled_ || chosen > 0;  // A newer run may start writing at any moment.
  for (std::size_t i = 0; i < matches.size(); ++i) {
    if (i != chosen) (states[i] == State::kAlive ? choice_.also_live : choice_.stale).push_back(matches[i]);
  }
  return choice_;
}

}  // namespace multiproc::store
