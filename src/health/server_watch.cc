#include "multiproc/health/server_watch.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc::health {
namespace {

using host::Process;
using Processes = std::vector<const Process*>;

bool MatchesAny(const std::vector<std::string>& globs, const std::string& text) {
  return std::ranges::any_of(globs, [&](const std::string& glob) { return GlobMatches(glob, text); });
}

/// What `run` was given stands for its command's, which may be yet to start, or have a title already.
const std::string& ArgumentsOf(const Process& process, const ServerWatch::Scene& scene) {
  const bool has_no_others = process.origin == Process::Origin::kRetitled || !process.python;
  return process.identity.pid == scene.run_command && has_no_others ? scene.settings.run_arguments : process.arguments;
}

std::string FirstFlagOf(std::string_view arguments, const std::vector<std::string>& flags) {
  const auto flag = std::ranges::find_if(flags, [&](const auto& one) { return FlagValue(arguments, one).has_value(); });
  return flag != flags.end() ? *flag : "";
}

bool HasOwnDirectory(const roster::Roster* roster) {
  return roster != nullptr && roster->place.rank && roster->place.directory != roster->place.root;
}

/// Those with a shard or a directory of the service, what `run` started, and all their descendants.
Processes FindMembers(const ServerWatch::Scene& scene) {
  std::set<const Process*> members;
  std::set<FileId> directories;
  for (const roster::Roster* roster : scene.rosters | std::views::values) {
    directories.insert(roster->place.directory);
    for (const host::Identity& process : roster->processes) members.insert(scene.table.Find(process));
  }
  for (const Process* process : scene.table.pythons) {
    const std::optional<FileId>& directory = process->python->directory;
    if ((directory && directories.contains(*directory)) ||
        (scene.discover && GlobMatches(*scene.discover, process->title)))
      members.insert(process);
  }
  if (const auto run = scene.table.processes.find(scene.run_command); run != scene.table.processes.end())
    members.insert(&run->second);
  members.erase(nullptr);
  Processes all(members.begin(), members.end());
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (const Process* child : scene.table.ChildrenOf(*all[i])) {
      if (!child->is_exporter && members.insert(child).second) all.push_back(child);
    }
  }
  std::ranges::sort(all, {},
                    [](const Process* one) { return std::pair(one->identity.start_ticks, one->identity.pid); });
  return all;
}

/// A fork that has kept its parent's title is only a helper.
std::vector<VitalProcess> FindVital(RankId rank, const Processes& processes, const ServerWatch::Scene& scene) {
  std::vector<VitalProcess> vital;
  const std::vector<std::string>& globs = scene.settings.profile.engines;
  for (const Process* process : processes) {
    const Process* parent = scene.table.ParentOf(*process);
    if (process->identity.forked && parent != nullptr && parent->title == process->title) continue;
    const auto glob = std::ranges::find_if(
        globs, [&](const std::string& one) { return GlobMatches(WithRank(one, "[0-9]*"), process->title); });
    if (glob == globs.end() || !GlobMatches(WithRank(*glob, std::to_string(rank.value_or(0))), process->title))
      continue;
    // What follows the first word may be a secret.
    const std::string name =
        fmt::format("its process {} ({})", process->identity.pid, Split(process->title, ' ').front());
    vital.push_back({process->identity, name, WithRank(*glob, "") != *glob});
  }
  return vital;
}

std::vector<host::Identity> FindFront(const roster::Roster& roster, const ServerWatch::Scene& scene) {
  const auto root = scene.rosters.find(std::nullopt);
  const bool has_shared_front =
      roster.place.has_label_ranks && root != scene.rosters.end() && !root->second->writer_processes.empty();
  const roster::Roster& holder = has_shared_front ? *root->second : roster;
  std::vector<host::Identity> front;
  if (holder.has_unseen_writers || holder.writer_processes.size() < holder.writers[Liveness::kAlive]) return front;
  std::vector<std::string> engines = scene.settings.profile.engines;
  for (std::string& glob : engines) glob = WithRank(glob, "[0-9]*");
  for (const host::Identity& writer : holder.writer_processes) {
    const Process* process = scene.table.Find(writer);
    if (std::ranges::count(roster.engine_processes, writer) == 0 &&
        (process == nullptr || !MatchesAny(engines, process->title)))
      front.push_back(writer);
  }
  return front;
}

/// A default counts only where no process names a port, since a launcher's default may be another socket's number.
Result<std::uint16_t> PortNamedBy(const Processes& commands, const ServerWatch::Scene& scene) {
  const ServerProfile& profile = scene.settings.profile;
  std::set<std::string> named;
  std::string obstacle;
  for (const Process* command : commands) {
    const std::string& arguments = ArgumentsOf(*command, scene);
    if (std::string flag = FirstFlagOf(arguments, profile.port_unknown_with); !flag.empty()) {
      obstacle = std::move(flag);
    } else if (auto port = FlagValue(arguments, profile.port_flag)) {
      named.insert(std::move(*port));
    } else if (obstacle.empty()) {
      obstacle = FirstFlagOf(arguments, profile.default_unless);
    }
  }
  if (commands.empty()) return Error{"its command is not among the processes that can be seen"};
  if (named.size() > 1) return Error{"its processes name several ports"};
  if (named.empty() && !obstacle.empty()) return Error{"it was started with " + obstacle};
  const auto port = named.empty() ? profile.default_port : ParseNumber<std::uint16_t>(*named.begin());
  if (port.value_or(0) == 0) return Error{"its command names no port"};
  return *port;
}

}  // namespace

/// The processes of the service, the oldest first.
struct ServerWatch::Crowd {
  Processes members;
  Processes commands;  ///< Those with the server's command line.
  /// Under `run` with a server's profile, its command, whatever that looks like.
  const Process* run_command = nullptr;
};

Sightings ServerWatch::Look(const Scene& scene) {
  Sightings sightings;
  Crowd crowd{FindMembers(scene)};
  for (const Process* process : crowd.members) {
    const bool is_run = process->identity.pid == scene.run_command;
    if (is_run && !scene.settings.profile.commands.empty()) crowd.run_command = process;
    const std::string line = host::AsCommandLine(ArgumentsOf(*process, scene));
    for (const auto& [profile, globs] : scene.settings.commands_by_profile) {
      if (!MatchesAny(globs, line) || (!sightings.profile.empty() && sightings.profile != profile)) continue;
      sightings.profile = profile;
      crowd.commands.push_back(process);
    }
  }
  if (const Process* oldest = crowd.commands.empty() ? crowd.run_command : crowd.commands.front()) {
    if (oldest_.first != oldest->identity)
      oldest_ = {oldest->identity, std::round(static_cast<double>(host::StartTime(oldest->identity)) / 1e7) / 100};
    sightings.started = oldest_.second;
  }
  earlier_ports_ = std::exchange(ports_, {});
  for (const RankId rank : scene.rosters | std::views::keys) sightings.ranks.emplace(rank, LookAt(rank, scene, crowd));
  sightings.of_service =
      sightings.ranks.contains(std::nullopt) ? sightings.ranks.at(std::nullopt) : LookAt(std::nullopt, scene, crowd);
  sightings.of_service.vital.clear();
  return sightings;
}

Sighting ServerWatch::LookAt(RankId rank, const Scene& scene, const Crowd& crowd) {
  const ServerSettings& settings = scene.settings;
  const roster::Roster* roster = scene.rosters.contains(rank) ? scene.rosters.at(rank) : nullptr;
  // The rank with a directory of its own that a process belongs to.
  const auto owner_of = [&](const Process* process) -> RankId {
    RankId owner;
    for (const auto& [id, other] : scene.rosters) {
      if (!HasOwnDirectory(other)) continue;
      if (process->python && process->python->directory == other->place.directory) return id;
      if (other->processes.contains(process->identity) && (!owner || id == rank)) owner = id;
    }
    return owner;
  };
  const auto owned_by = [&](const Processes& processes, RankId owner) {
    Processes owned;
    std::ranges::copy_if(processes, std::back_inserter(owned), [&](auto* one) { return owner_of(one) == owner; });
    return owned;
  };

  Sighting sighting;
  Processes commands = HasOwnDirectory(roster) ? owned_by(crowd.commands, rank) : Processes();
  sighting.has_own_command = !commands.empty();
  if (commands.empty()) commands = owned_by(crowd.commands, std::nullopt);
  if (crowd.run_command != nullptr) sighting.command = crowd.run_command->identity;
  for (const Process* command : commands) {
    if (command->identity.forked) continue;
    sighting.command = command->identity;
    sighting.statistics_off = FirstFlagOf(ArgumentsOf(*command, scene), settings.profile.statistics_off);
  }
  if (!settings.profile.engines.empty()) {
    if (HasOwnDirectory(roster)) sighting.vital = FindVital(rank, owned_by(crowd.members, rank), scene);
    // One rank may start the workers of all.
    if (sighting.vital.empty()) sighting.vital = FindVital(rank, crowd.members, scene);
  }
  if (roster != nullptr) sighting.front = FindFront(*roster, scene);

  const std::string& url = rank && settings.rank_urls.contains(*rank) ? settings.rank_urls.at(*rank) : settings.url;
  sighting.is_awaited = scene.table.alone && (!url.empty() || scene.expects_ranks);
  FindPort(commands, scene, crowd, sighting);
  if (!url.empty()) std::tie(sighting.url, sighting.port) = std::pair(url, std::nullopt);
  if (!settings.ask || !scene.asks) {
    sighting.url.clear();
    sighting.why_unasked = settings.ask ? "only the daemon does that" : "server.ask is false";
  }
  if (settings.profile.ready_path.empty()) sighting.url = sighting.why_unasked = "";
  return sighting;
}

void ServerWatch::FindPort(const Processes& commands, const Scene& scene, const Crowd& crowd, Sighting& sighting) {
  const auto give_up = [&](std::string_view why) { sighting.why_unasked = fmt::format("{}; set server.url", why); };
  const Result<std::uint16_t> number = PortNamedBy(commands, scene);
  if (!number) {
    give_up(number.error().message);
    return;
  }
  if (const auto earlier = earlier_ports_.find(*number); earlier != earlier_ports_.end()) {
    const PortSearch& found = earlier->second;
    if (!scene.seeks_ports || (found && !found->empty() && found->front().obstacle.empty() && found->front().IsHeld()))
      ports_.insert(earlier_ports_.extract(earlier));
  }
  if (!ports_.contains(*number)) {
    std::vector<pid_t> holders = {commands.back()->identity.pid};
    for (const Process* member : crowd.members) holders.push_back(member->identity.pid);
    ports_.emplace(*number, host::FindPorts(holders, *number));
  }

  const PortSearch& found = ports_.at(*number);
  if (found) sighting.listens = !found->empty();
  if (!found) {
    give_up(found.error().message);
  } else if (found->empty()) {
    give_up(fmt::format("none of its processes listens on port {}", *number));
  } else if (const host::OpenPort& port = found->front(); !port.obstacle.empty()) {
    give_up(fmt::format("it has port {}, but {}", *number, port.obstacle));
  } else {
    const bool is_v6 = port.host.find(':') != std::string::npos;
    sighting.url = fmt::format("http://{}:{}", is_v6 ? '[' + port.host + ']' : port.host, port.number);
    sighting.port = port;
  }
}

}  // namespace multiproc::health
