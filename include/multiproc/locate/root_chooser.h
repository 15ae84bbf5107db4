#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/locate/discovery.h"
#include "multiproc/locate/layout.h"
#include "multiproc/locate/run_probe.h"

namespace multiproc::locate {

/// What the configured roots stand for at present.
struct RootChoice {
  std::string path;                       ///< Empty if they name no directory that we trust.
  std::string restart_of;                 ///< If `path` has no engine yet: the run, now dead, that it seems to replace.
  std::vector<std::string> also_live;     ///< Other runs with a live writer.
  std::vector<std::string> stale;         ///< Other runs with none.
  std::vector<std::string> untrusted;     ///< Matches passed over for their owner, as "path (owner)".
  std::vector<std::string> hidden_users;  ///< As in `Discovered`.
  std::string rival_of;  ///< The discovered service that `path` ran beside, and has lately taken over from.

  bool operator==(const RootChoice&) const = default;
};

/// Picks one run from the directories that the roots name, by the rules in docs/configuration.md.
class RootChooser {
 public:
  void Configure(const Layout& layout, const roster::Marker& marker, bool use_leases);

  void SetDiscovered(Discovered discovered);
  /// Whether the choice is a discovered service that was alive at the last look.
  bool has_service() const;

  /// `served` is what the store knows of the present choice. Cheap while nothing changes.
  const RootChoice& Choose(const roster::Activity& served, Clock::time_point now);
  /// Under `run`: the directory that the command was given, unless it writes only elsewhere.
  const RootChoice& ChooseForCommand(const Discovered& discovered);
  const RootChoice& choice() const { return choice_; }

 private:
  struct Run {
    RunProbe probe;
    FileId id;
    bool named = false;       ///< By a path, as opposed to a glob.
    bool ran_beside = false;  ///< It was there while the served run's engine lived, so it is no restart of that run.
  };

  bool IsDue(const roster::Activity& served);
  std::map<std::string, FileStatus> ListMatches();
  std::vector<std::string> ListRuns();
  Liveness WriterOf(const std::string& path);
  std::optional<Liveness> EngineOf(const std::string& path);
  const std::string& Pick(const std::vector<std::string>& newest_first);
  std::vector<std::string> ListPaths() const;
  bool IsRunning(const std::string& path);
  std::string PickDiscovered(const std::vector<std::string>& newest_first, const RootChoice& before);

  Layout layout_;
  roster::Marker marker_;
  bool use_leases_ = true;
  RootChoice choice_;
  Discovered discovered_;
  FileId chosen_id_;
  Clock::time_point took_over_;
  roster::Activity served_;
  std::map<std::string, Run> runs_;
  std::vector<std::string> contenders_;  ///< The runs that could take over with no sign in a parent directory.
  std::vector<std::optional<std::int64_t>> parents_modified_ns_;
  Clock::time_point now_;  ///< Of the `Choose` under way.
  Clock::time_point expiry_;
};

}  // namespace multiproc::locate
