#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/host/host_watch.h"
#include "multiproc/locate/layout.h"
#include "multiproc/locate/site_finder.h"
#include "multiproc/roster/roster.h"

namespace multiproc::locate {

/// A root in which some process is writing shards, itself or in its ranks' directories.
struct FoundService {
  std::string root;                     ///< As we reach it, which may be through /proc.
  uid_t owner = 0;                      ///< Of its shards.
  std::vector<host::Identity> writers;  ///< The oldest first.
};

/// Which services are looked for.
struct Search {
  /// For the command line of a writer, of an ancestor of one, or of a fork of one.
  std::string glob = "*";
  /// Writers that count as matching, though they may have changed their titles since they did.
  std::set<host::Identity> matched;
  pid_t ancestor = 0;  ///< If it is not 0, only this process and its descendants count.
  Owners owners = AnyOwner();
};

/// By root. No path is touched for shards that do not belong to the `owners`: those are named in `passed_over`, as
/// "path (owner)".
std::vector<FoundService> FindServices(const host::ProcessTable& table, const Search& search,
                                       std::vector<std::string>& passed_over);

/// What the latest table shows to a layout that discovers its root.
struct Discovered {
  std::vector<std::string> roots;
  std::vector<std::string> untrusted;
  std::vector<std::string> hidden_users;  ///< Trusted ones, whose processes cannot be looked into.

  std::set<FileId> named;  ///< The directories that processes which have loaded the client were started with.

  bool operator==(const Discovered&) const = default;
};

/// Keeps that current. Safe from any thread.
class Discovery {
 public:
  /// `followed` is the root being served, if any. A daemon's ways through /proc have to outlast their processes.
  Discovered Update(const Layout& layout, const std::shared_ptr<const host::ProcessTable>& table,
                    const std::string& followed, bool is_daemon);

 private:
  std::string KeepWayTo(const std::string& root);

  std::mutex mutex_;
  Layout layout_;
  Clock::time_point table_;
  Discovered found_;
  std::set<host::Identity> matched_;

  std::map<std::string, UniqueFd> ways_;  ///< For each root that is reached through /proc, the top of its file tree.
};

/// When a directory's names last changed. File times are coarse, so one that changed just now may change again and
/// keep its time: that gives nothing. A missing directory gives 0.
std::optional<std::int64_t> ReliableModificationTime(const std::string& path);

/// Finds out how alive a run is without indexing its shards. It looks again only where the answer may have changed.
class RunProbe {
 public:
  /// Without `use_leases`, every writer is unknown.
  RunProbe(roster::Marker marker, bool use_leases) : marker_(std::move(marker)), use_leases_(use_leases) {}

  /// Starts a new look at the run: its root, and its ranks' directories.
  void Aim(std::vector<Site> directories);
  /// Takes the word of the store, which has watched the run, and so can tell a dead engine from its forked child.
  void Accept(const roster::Activity& activity);

  Liveness Writer(Clock::time_point now);
  /// As `Activity::engine`.
  std::optional<Liveness> Engine(Clock::time_point now);

  /// Whether a live writer has declared the marker, and so may become an engine with no sign in any directory.
  bool may_gain_engine() const { return declares_marker_ && writer_ != Liveness::kDead; }
  /// Whether a new look gives other answers than the last, or may need other directories.
  bool HasChanged(Clock::time_point now);

 private:
  template <typename Visit>
  bool ForEachShard(Visit visit) const;
  Liveness ProbeWriters();
  bool IsStillHeld() const;
  std::optional<Liveness> ProbeEngines();
  Liveness ProbeEngine(const UniqueFd& file, const std::string& writer_id) const;

  roster::Marker marker_;
  bool use_leases_;
  std::vector<Site> directories_;
  std::optional<std::int64_t> modified_ns_;  ///< Of the latest directory.
  std::vector<FileId> orphaned_;

  Liveness writer_ = Liveness::kDead;
  std::optional<std::pair<Site, std::string>> held_shard_;  ///< A shard that was held, to try first.
  Clock::time_point writer_expiry_;

  std::optional<Liveness> engine_;
  bool declares_marker_ = false;
  Clock::time_point engine_expiry_;
};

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

/// Picks one run from the directories that the roots name, by the rules in src/locate/README.md.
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
