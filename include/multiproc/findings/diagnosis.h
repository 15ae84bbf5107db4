#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/findings/directory_report.h"
#include "multiproc/health/monitor.h"
#include "multiproc/host/usage_meter.h"
#include "multiproc/merge/view.h"
#include "multiproc/store/overview.h"

namespace multiproc::findings {

/// How the daemon's work beside serving has gone.
struct Upkeep {
  bool compacts = false;
  std::string compaction_failure;  ///< Why its last compaction failed, if it did.
  std::size_t left_uncompacted = 0;
  std::string state_trouble;  ///< Why totals would not outlast a restart, or did not.
};

/// What one refresh saw. After a failure it has neither ranks nor reports.
struct Observation {
  store::Refreshed refreshed;
  std::vector<merge::MergedRank> ranks;  ///< In order, so the root's own come first.
  /// For each directory, served or unused, if the refresh covered them all.
  std::map<locate::DirectoryId, DirectoryReport> reports;
  health::HealthByRank health;       ///< Of the known ranks that it covered, even after a failure.
  std::string profile;               ///< The built-in one in force. Empty for a file.
  std::vector<std::string> servers;  ///< The built-in profiles for the metrics that the most alive writers have.
  Upkeep upkeep;
  bool insists_on_usage = false;                            ///< The configuration asks for it.
  std::shared_ptr<const host::UsageByRank> measured_usage;  ///< For the status page.
  std::shared_ptr<const host::UsageByRank> usage;           ///< The same, if it is to be served.
};

/// It points into an observation.
struct RankStatus {
  RankId rank;
  const health::RankHealth& health;
  const merge::MergedRank* merged = nullptr;  ///< Null if it has no directory.

  bool is_up() const { return health.state == health::RankState::kUp; }
};

/// As its own routes take it. Nothing for a rank that is unheard of.
std::optional<health::RankState> ServedState(RankId rank, const Observation& observation);

/// The state of a service: what feeds the log, the exporter's metrics, the status page and `doctor`.
struct Diagnosis {
  std::vector<RankStatus> ranks;  ///< A root with no ranks counts as one.
  Findings findings;              ///< By code, then subject.
  Tally shards;
  Tally writers;
  std::uint64_t shard_bytes = 0;
  std::size_t series = 0;
  bool has_signals = false;
  bool needs_values = false;  ///< A finding or a verdict depends on more than gauges.
};

/// Makes diagnoses, cheaply enough for every scrape. For one thread at a time.
class Diagnoser {
 public:
  /// The observation must cover all directories. `ranks_view` is planned from it, unless its refresh failed.
  Diagnosis Diagnose(const Observation& observation, const merge::View& ranks_view, Clock::time_point now);

 private:
  /// What the directories' reports say of modes and rules, each thing once.
  void CheckModesAndRules(const Observation& observation, Findings& out);

  std::vector<std::shared_ptr<const RuleUses>> rule_uses_;
  Findings of_rules_;
  std::uint64_t view_serial_ = 0;
  Findings of_families_;
  Clock::time_point next_disk_check_;
  Findings of_disk_;
  Clock::time_point next_folder_check_;
  std::weak_ptr<const store::Overview> folders_checked_for_;
  Findings of_folders_;
};

}  // namespace multiproc::findings
