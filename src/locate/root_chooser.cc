#include "multiproc/locate/root_chooser.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

namespace multiproc::locate {

void RootChooser::Configure(const Layout& layout, const roster::Marker& marker, bool use_leases) {
  const bool goes_on_following = layout.follows_command() && layout.roots == layout_.roots;
  if (!layout.has_choice() && !goes_on_following)
    choice_ = {.path = layout.chosen.empty() ? layout.RootsText() : layout.chosen};
  if (marker != marker_ || use_leases != use_leases_) runs_.clear();
  if (layout.discover != layout_.discover) {
    discovered_ = {};
    chosen_id_ = {};
  }
  layout_ = layout;
  marker_ = marker;
  use_leases_ = use_leases;
  expiry_ = {};
}

bool RootChooser::IsDue(const roster::Activity& served) {
  std::vector<std::optional<std::int64_t>> modified;
  modified.reserve(layout_.roots.size());
  for (const std::string& root : layout_.roots)
    modified.push_back(ReliableModificationTime(root.substr(0, root.rfind('/', root.find_first_of("*?[")) + 1)));
  const bool unchanged = modified == parents_modified_ns_ && served == served_ && now_ < expiry_ &&
                         std::ranges::all_of(modified, [](const auto& time) { return time.has_value(); });
  parents_modified_ns_ = std::move(modified);
  served_ = served;
  return !unchanged || std::ranges::any_of(contenders_, [this](const std::string& path) {
    return runs_.at(path).probe.HasChanged(now_);
  });
}

void RootChooser::SetDiscovered(Discovered discovered) {
  if (discovered != discovered_) expiry_ = {};
  discovered_ = std::move(discovered);
}

bool RootChooser::has_service() const {
  return served_.writer != Liveness::kDead && served_.engine != Liveness::kDead &&
         std::ranges::count(discovered_.roots, choice_.path) > 0;
}

std::vector<std::string> RootChooser::ListPaths() const {
  std::vector<std::string> paths;
  for (const std::string& root : layout_.roots)
    std::ranges::move(IsGlob(root) ? ExpandGlob(root) : std::vector{root}, std::back_inserter(paths));
  if (!layout_.discover) return paths;
  paths = discovered_.roots;
  // A service that has ended stays, and reads as down. A path through /proc may by now lead to another directory.
  if (const auto last = Stat(choice_.path); last && OpenDirectoryId(last->id) == chosen_id_)
    paths.push_back(choice_.path);
  return paths;
}

/// The trusted directories that the roots name.
std::map<std::string, FileStatus> RootChooser::ListMatches() {
  std::map<std::string, FileStatus> matches;
  std::set<FileId> seen;
  for (const std::string& path : ListPaths()) {
    const auto opened = OpenTrusted(path, OwnersOfRoot(layout_, path));
    if (!opened && opened.error().cause == Cause::kUntrusted) {
      choice_.untrusted.push_back(opened.error().message);
      continue;
    }
    // One that cannot be opened is still a run, so that a passing failure does not change the choice.
    if (!opened && opened.error().cause == Cause::kExhausted && !runs_.contains(path)) continue;
    const auto status = opened ? Stat(*opened) : Stat(path);
    if (status && S_ISDIR(status->mode) && seen.insert(status->id).second) matches.emplace(path, *status);
  }
  return matches;
}

/// Brings `runs_` up to date, and returns their paths, newest first.
std::vector<std::string> RootChooser::ListRuns() {
  const std::map<std::string, FileStatus> matches = ListMatches();
  SiteFinder finder(layout_);
  std::map<std::string, std::vector<Site>> directories;
  std::set<std::string> ranks;  // Those that lie beside their root match its glob too.
  for (const auto& [path, status] : matches) {
    const Sites sites = finder.Find(path, status);
    std::vector<Site>& own = directories[path] = {{std::nullopt, path, OwnersOfRoot(layout_, path)}};
    for (const Site& site : sites.ranks) {
      own.push_back(site);
      if (site.path != path) ranks.insert(site.path);
    }
    for (const IgnoredSite& ignored : sites.ignored) ranks.insert(ignored.site.path);
  }

  std::map<std::string, Run> previous = std::exchange(runs_, {});
  std::vector<std::string> paths;
  for (auto& [path, own] : directories) {
    if (ranks.contains(path)) continue;
    runs_.insert(previous.extract(path));
    Run& run = runs_.try_emplace(path, Run{.probe = RunProbe(marker_, use_leases_)}).first->second;
    run.id = OpenDirectoryId(matches.at(path).id);
    run.named = std::ranges::find(layout_.roots, path) != layout_.roots.end();
    run.probe.Aim(std::move(own));
    paths.push_back(path);
  }
  std::ranges::sort(paths, std::greater(), [&](const std::string& path) {
    return std::pair(matches.at(path).born_ns(), std::string_view(path));
  });
  return paths;
}

// Of a run that has just been chosen, the store knows nothing yet; so its "dead" is checked.
Liveness RootChooser::WriterOf(const std::string& path) {
  return path == choice_.path && served_.writer != Liveness::kDead ? served_.writer : runs_.at(path).probe.Writer(now_);
}

std::optional<Liveness> RootChooser::EngineOf(const std::string& path) {
  return path == choice_.path && served_.writer != Liveness::kDead ? served_.engine : runs_.at(path).probe.Engine(now_);
}

const std::string& RootChooser::Pick(const std::vector<std::string>& newest_first) {
  const auto newest = [&](auto qualifies) { return std::ranges::find_if(newest_first, qualifies); };
  const auto none = newest_first.end();
  const auto is_serving = [this](const auto& path) {
    return WriterOf(path) == Liveness::kAlive && EngineOf(path) == Liveness::kAlive;
  };
  auto best = newest([&](const auto& path) { return path == choice_.path && is_serving(path); });
  if (best == none) best = newest(is_serving);
  if (best != none) return *best;

  // A run whose engine has died stays, and reads as down, until a later one starts. Otherwise the zeros of some
  // script that imports the server's package would pass for an idle server.
  best = newest([this](const auto& path) {
    const auto engine = EngineOf(path);
    return engine == Liveness::kUnknown || (engine && !runs_.at(path).ran_beside);
  });
  if (best != none) {
    const auto restart = std::find_if(newest_first.begin(), best, [this](const auto& path) {
      return !runs_.at(path).ran_beside && WriterOf(path) == Liveness::kAlive;
    });
    if (restart != best) choice_.restart_of = *best;
    return *restart;
  }
  best = newest([this](const auto& path) { return WriterOf(path) != Liveness::kDead; });
  return best != none ? *best : newest_first.front();
}

bool RootChooser::IsRunning(const std::string& path) {
  return std::ranges::count(discovered_.roots, path) > 0 && WriterOf(path) != Liveness::kDead;
}

/// Empty rather than a guess among several.
std::string RootChooser::PickDiscovered(const std::vector<std::string>& newest_first, const RootChoice& before) {
  constexpr auto kTakeoverShownFor = std::chrono::minutes(30);
  std::vector<std::string> running;
  std::ranges::copy_if(newest_first, std::back_inserter(running), [this](const auto& path) { return IsRunning(path); });
  // The way to a service changes when the process that it led through ends.
  const auto same = std::ranges::find(newest_first, chosen_id_, [this](const auto& path) { return runs_.at(path).id; });
  const std::string followed = same != newest_first.end() ? *same : "";
  // The client opens no shard until a metric is first used, so an application that was just reloaded may have none.
  const bool goes_on =
      std::ranges::count(running, followed) > 0 || (!followed.empty() && discovered_.named.contains(chosen_id_));
  std::string chosen = followed;
  if (!goes_on && !running.empty()) chosen = running.size() == 1 ? running.front() : "";
  // A dead engine's other processes may outlive it, beside its restart.
  if (goes_on && running.size() == 2 && EngineOf(followed) == Liveness::kDead) chosen = Pick(running);

  if (chosen == followed && now_ - took_over_ < kTakeoverShownFor) choice_.rival_of = before.rival_of;
  if (!goes_on && !before.path.empty() && chosen != followed && std::ranges::count(before.also_live, chosen) > 0) {
    choice_.rival_of = before.path;
    took_over_ = now_;
  }
  for (const std::string& path : running) {
    if (path != chosen) choice_.also_live.push_back(path);
  }
  chosen_id_ = chosen.empty() ? FileId() : runs_.at(chosen).id;
  return chosen;
}

const RootChoice& RootChooser::ChooseForCommand(const Discovered& discovered) {
  const std::string& given = layout_.roots.front();
  std::error_code missing;
  const std::string real = std::filesystem::canonical(given, missing);
  std::vector<std::string> others = discovered.roots;
  const bool writes_there = std::erase_if(others, [&](const std::string& root) {
                              return !missing && (root + '/').starts_with(real + '/');
                            }) > 0;
  if (writes_there) {
    choice_.path = given;
  } else if (!others.empty() && std::ranges::count(others, choice_.path) == 0) {
    choice_.path = others.front();
  }
  std::erase(others, choice_.path);
  choice_.also_live = std::move(others);
  return choice_;
}

const RootChoice& RootChooser::Choose(const roster::Activity& served, Clock::time_point now) {
  if (!layout_.has_choice()) return choice_;
  now_ = now;
  // Before the listing, so that only runs which are older than the store's word are marked.
  if (served.has_live_engine()) {
    for (auto& [path, run] : runs_) run.ran_beside = path != choice_.path;
  }
  if (!IsDue(served)) return choice_;
  expiry_ = now_ + std::chrono::seconds(1);
  const RootChoice before = std::exchange(
      choice_, {.path = choice_.path, .untrusted = discovered_.untrusted, .hidden_users = discovered_.hidden_users});
  contenders_.clear();
  const std::vector<std::string> paths = ListRuns();
  if (const auto run = runs_.find(choice_.path); run != runs_.end()) run->second.probe.Accept(served);
  if (layout_.discover) {
    choice_.path = PickDiscovered(paths, before);
    return choice_;
  }

  const std::string chosen = paths.empty() ? "" : Pick(paths);
  const bool holds_its_place = chosen == choice_.path && served.has_live_engine();
  bool newer = true;
  for (const std::string& path : paths) {
    newer = newer && path != chosen;
    if (path == chosen) continue;
    const bool alive = WriterOf(path) == Liveness::kAlive;
    (alive ? choice_.also_live : choice_.stale).push_back(path);
    const Run& run = runs_.at(path);
    if (!holds_its_place && (newer || run.named || (alive && run.probe.may_gain_engine()))) contenders_.push_back(path);
  }
  choice_.path = chosen;
  return choice_;
}

}  // namespace multiproc::locate
