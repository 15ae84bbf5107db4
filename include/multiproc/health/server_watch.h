#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/health/server_settings.h"
#include "multiproc/host/ports.h"
#include "multiproc/roster/roster.h"

namespace multiproc::health {

/// A process that a rank cannot serve without, known by its title.
struct VitalProcess {
  host::Identity identity;
  std::string name;
  bool is_numbered = false;  ///< Its title has the rank's number, so the others may do without it.
};

/// What the host's processes show of the server behind a rank.
struct Sighting {
  std::optional<FileId> directory;        ///< The rank's, when this was made.
  std::optional<host::Identity> command;  ///< The youngest process that was started as the server.
  bool has_own_command = false;           ///< That was started with this rank's own directory.
  bool is_awaited = false;                ///< Processes are hidden, and the configuration tells of a server.
  std::string statistics_off;             ///< The flag that keeps it from writing its engines' metrics.
  std::size_t ranks_in_all = 0;           ///< As its command gives them, or 0.
  std::vector<VitalProcess> vital;
  std::vector<host::Identity> front;  ///< Its other writers, which take requests. Empty unless all can be seen.

  std::optional<bool> listens;         ///< On the port of its API. Nothing if that cannot be told.
  std::optional<host::OpenPort> port;  ///< If `url` was found, and not configured.
  std::string url;                     ///< Empty if it is not to be asked.
  std::string why_unasked;             ///< Empty if the profile has no questions.
};

struct Sightings {
  std::string profile;            ///< The one whose command runs, if any does.
  std::optional<double> started;  ///< In Unix time, when the oldest such process did.
  std::map<RankId, Sighting> ranks;
  std::vector<const host::Process*> members;  ///< All the service's processes in `table`, the oldest first.

  // What they were made from, if anything.
  std::shared_ptr<const host::ProcessTable> table;
  std::shared_ptr<const ServerSettings> settings;

  const Sighting& Of(RankId rank) const {
    static const Sighting nothing;
    const auto found = ranks.find(rank);
    return found != ranks.end() ? found->second : nothing;
  }
};

/// False if the rank has an engine that is newer than the table. True if there is no table.
bool Covers(const host::ProcessTable* table, const roster::Roster& roster);

/// Finds the server's command, its engines and its port among the processes of a service. It connects to nothing. For
/// one thread at a time.
class ServerWatch {
 public:
  struct Scene {
    const ServerSettings& settings;
    const host::ProcessTable& table;
    std::map<RankId, const roster::Roster*> rosters;  ///< Of the root too, and of ranks that are absent.
    pid_t run_command = 0;
    std::optional<std::string> discover;  ///< The glob, while no service has been found.
    bool expects_ranks = false;
    bool asks = false;         ///< This program does.
    bool seeks_ports = false;  ///< Otherwise a port that was closed is taken to be so still.
  };

  Sightings Look(const Scene& scene);

 private:
  struct Crowd;

  Sighting LookAt(RankId rank, const roster::Roster& roster, const Scene& scene, const Crowd& crowd);
  void FindPort(const std::vector<const host::Process*>& commands, const Scene& scene, const Crowd& crowd,
                Sighting& sighting);

  using PortSearch = Result<std::vector<host::OpenPort>>;
  std::map<std::uint16_t, PortSearch> ports_;
  std::map<std::uint16_t, PortSearch> earlier_ports_;  ///< Of the look before.
  std::pair<host::Identity, double> oldest_;           ///< A start is worked out from two clocks, so only once.
};

}  // namespace multiproc::health
