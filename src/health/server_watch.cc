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

bool HasOwnDirectory(const roster::Roster& roster) {
  return roster.place.rank && roster.place.directory != roster.place.root;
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

/// Each process that belongs to one rank with a directory of its own.
std::map<const Process*, RankId> FindOwners(const Processes& members, const ServerWatch::Scene& scene) {
  std::map<const Process*, RankId> owners;
  std::map<FileId, RankId> directories;
  for (const auto& [rank, roster] : scene.rosters) {
    if (!HasOwnDirectory(*roster)) continue;
    directories.emplace(roster->place.directory, rank);
    for (const host::Identity& process : roster->processes) {
      if (const auto [owner, is_first] = owners.emplace(scene.table.Find(process), rank); !is_first)
        owner->second.reset();
    }
  }
  for (const Process* process : members) {
    const auto own = process->python && process->python->directory ? directories.find(*process->python->directory)
                                                                   : directories.end();
    if (own != directories.end()) owners[process] = own->second;
  }
  return owners;
}

/// The processes that have an engine's title, each with the glob that says so.
using Titled = std::map<const Process*, std::string>;

Titled FindTitled(const Processes& members, const ServerWatch::Scene& scene) {
  Titled titled;
  for (const std::string& glob : scene.settings.profile.engines) {
    const std::string of_any_rank = WithRank(glob, "[0-9]*");
    for (const Process* process : members) {
      const Process* parent = scene.table.ParentOf(*process);
      const bool is_helper = process->identity.forked && parent != nullptr && parent->title == process->title;
      if (!is_helper && GlobMatches(of_any_rank, process->title)) titled.emplace(process, glob);
    }
  }
  return titled;
}

std::vector<VitalProcess> FindVital(RankId rank, const Titled& titled) {
  std::vector<VitalProcess> vital;
  for (const auto& [process, glob] : titled) {
    const std::string its = WithRank(glob, std::to_string(rank.value_or(0)));
    // What follows the first word may be a secret.
    const std::string_view name = Split(process->title, ' ').front();
    if (its == glob || GlobMatches(its, process->title))
      vital.push_back(
          {process->identity, fmt::format("its process {} ({})", process->identity.pid, name), its != glob});
  }
  return vital;
}

std::vector<host::Identity> FindFront(const roster::Roster& roster, const Titled& titled,
                                      const ServerWatch::Scene& scene) {
  const auto root = scene.rosters.find(std::nullopt);
  const bool has_shared_front =
      roster.place.has_label_ranks && root != scene.rosters.end() && !root->second->writer_processes.empty();
  const roster::Roster& holder = has_shared_front ? *root->second : roster;
  std::vector<host::Identity> front;
  if (holder.has_unseen_writers || holder.writer_processes.size() < holder.writers[Liveness::kAlive]) return front;
  std::ranges::copy_if(holder.writer_processes, std::back_inserter(front), [&](const host::Identity& writer) {
    return std::ranges::count(roster.engine_processes, writer) == 0 && !titled.contains(scene.table.Find(writer));
  });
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

bool Covers(const host::ProcessTable* table, const roster::Roster& roster) {
  return table == nullptr || std::ranges::all_of(roster.engine_processes, [table](const host::Identity& engine) {
           // An id may be a thread's, which no table lists.
           const std::chrono::nanoseconds age = Clock::now() - table->read_at + std::chrono::seconds(2);
           return table->Find(engine) != nullptr || host::StartedBefore(engine, WallNanoseconds() - age.count());
         });
}

/// The processes of the service.
struct ServerWatch::Crowd {
  /// Those that belong to one rank with a directory of its own, or to none.
  struct Party {
    Processes commands;  ///< They have the server's command line. The oldest come first.
    Titled titled;
  };

  Processes members;
  Titled titled;
  std::map<RankId, Party> parties = {{std::nullopt, {}}};
  const Process* run_command = nullptr;  ///< Under a server's profile it counts, whatever it looks like.
};

Sightings ServerWatch::Look(const Scene& scene) {
  Sightings sightings;
  Crowd crowd{FindMembers(scene)};
  crowd.titled = FindTitled(crowd.members, scene);
  std::map<const Process*, RankId> owners = FindOwners(crowd.members, scene);
  for (const auto& [process, glob] : crowd.titled) crowd.parties[owners[process]].titled.emplace(process, glob);
  const Process* oldest = nullptr;
  for (const Process* process : crowd.members) {
    const bool is_run = process->identity.pid == scene.run_command;
    if (is_run && !scene.settings.profile.commands.empty()) oldest = crowd.run_command = process;
    const std::string line = host::AsCommandLine(ArgumentsOf(*process, scene));
    for (const auto& [profile, globs] : scene.settings.commands_by_profile) {
      if (!MatchesAny(globs, line) || (!sightings.profile.empty() && sightings.profile != profile)) continue;
      sightings.profile = profile;
      crowd.parties[owners[process]].commands.push_back(process);
      if (oldest == nullptr) oldest = process;
    }
  }
  if (oldest != nullptr) {
    if (oldest_.first != oldest->identity)
      oldest_ = {oldest->identity, std::round(static_cast<double>(host::StartTime(oldest->identity)) / 1e7) / 100};
    sightings.started = oldest_.second;
  }
  earlier_ports_ = std::exchange(ports_, {});
  for (const auto& [rank, roster] : scene.rosters) sightings.ranks.emplace(rank, LookAt(rank, *roster, scene, crowd));
  sightings.members = std::move(crowd.members);
  return sightings;
}

Sighting ServerWatch::LookAt(RankId rank, const roster::Roster& roster, const Scene& scene, const Crowd& crowd) {
  const ServerSettings& settings = scene.settings;
  const Crowd::Party& common = crowd.parties.at(std::nullopt);
  const Crowd::Party& own = HasOwnDirectory(roster) && crowd.parties.contains(rank) ? crowd.parties.at(rank) : common;

  Sighting sighting{.directory = roster.place.directory, .has_own_command = &own != &common && !own.commands.empty()};
  const Processes& commands = sighting.has_own_command ? own.commands : common.commands;
  if (crowd.run_command != nullptr) sighting.command = crowd.run_command->identity;
  for (const Process* command : commands) {
    if (command->identity.forked) continue;
    sighting.command = command->identity;
    const std::string& arguments = ArgumentsOf(*command, scene);
    sighting.statistics_off = FirstFlagOf(arguments, settings.profile.statistics_off);
    const auto ranks = FlagValue(arguments, FirstFlagOf(arguments, settings.profile.ranks_flag));
    sighting.ranks_in_all = ParseNumber<std::size_t>(ranks.value_or("")).value_or(0);
  }
  // Under one launcher, one rank may start the workers of all.
  sighting.vital = FindVital(rank, own.titled.empty() && !common.commands.empty() ? crowd.titled : own.titled);
  sighting.front = FindFront(roster, crowd.titled, scene);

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
    const bool was_open = found && !found->empty();
    if (was_open ? found->front().IsHeld() && (found->front().obstacle.empty() || !scene.seeks_ports)
                 : !scene.seeks_ports)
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
