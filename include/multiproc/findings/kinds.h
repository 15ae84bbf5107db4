#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>

namespace multiproc::findings {

/// With an error, numbers are missing or wrong, or a rank does not serve.
enum class Severity : std::uint8_t { kError, kWarning };

struct FindingKind {
  std::string_view name;
  Severity severity;
  bool bears_on_every_metric;  ///< So that the explanation of any one should show it.
  std::string_view effect;
  std::string_view remedy;
};

/// Every kind of finding, in the order in which they are listed.
inline constexpr auto kKinds = std::to_array<FindingKind>({
    {"root_missing", Severity::kError, true, "Scrapes of shard data fail with 503.",
     "Start the application, or set root to its PROMETHEUS_MULTIPROC_DIR. Under a glob, root_owner names the user to "
     "trust."},
    {"permission_denied", Severity::kError, true, "What cannot be read is missing, or stays at its last values.",
     "Run as the application's user, or grant CAP_DAC_READ_SEARCH."},
    {"rank_missing", Severity::kError, true,
     "The rank has no series, its own endpoint gives 503, and totals lack its share.",
     "Start the rank and check where it writes, or correct layout.ranks and layout.rank_dir."},
    {"rank_down", Severity::kError, true,
     "Its engine and live gauges are left out, its counters stand still, and its own endpoint gives 503.",
     "Restart it. Its log will say why it stopped."},
    {"rank_stalled", Severity::kError, false, "Its requests are not being served, and its /health gives 503.",
     "Restart it; the command incidents has the evidence. If the work is only slow, raise health.stall_after."},
    {"engine_missing", Severity::kError, true, "The rank's gauges lack that engine's share, and its /health gives 503.",
     "Restart the server. If it is meant to have fewer engines, set layout.engines."},
    {"shard_damaged", Severity::kError, false,
     "Its valid entries count. The rest keep the values last read, or are missing.",
     "Find what else writes there, and check for a full disk. Once its writer has exited, delete the file; its counts "
     "then leave the totals."},
    {"type_conflict", Severity::kError, false, "The series of the losing type are left out.",
     "Give the metric one type everywhere, and clear the directory when its type changes."},
    {"name_collision", Severity::kError, false, "The older family is left out.", "Rename one of the two."},
    {"metric_missing", Severity::kError, false, "Queries and alerts on it have no data for this rank.",
     "Check that the process which sets it has PROMETHEUS_MULTIPROC_DIR before it imports prometheus_client."},
    {"limit_exceeded", Severity::kError, false, "What is over the limit is left out, or stays at its last values.",
     "Remove the cause, with drop_labels or drop if the application cannot change, or raise the limit."},
    {"root_ambiguous", Severity::kWarning, false, "One match is served; the others are not.",
     "Give each service its own PROMETHEUS_MULTIPROC_DIR and its own exporter, or narrow the glob."},
    {"no_shards", Severity::kWarning, false, "There are no series to serve from it.",
     "Check that the application has this PROMETHEUS_MULTIPROC_DIR before it imports prometheus_client. If it writes "
     "to folders below it, set layout.rank_dir."},
    {"unranked_shards", Severity::kWarning, false,
     "They count in the combined view, appear without a rank label, and are in no rank's own view.",
     "Point their writers at a rank's directory, or delete them if they are left from an earlier run."},
    {"rank_unexpected", Severity::kWarning, false, "It is served and counted, but has no port of its own.",
     "Add it to layout.ranks, or delete its directory if it is left from an earlier run."},
    {"several_engines", Severity::kWarning, false,
     "Their gauges are combined as if they were ranks; there are no numbers for each.",
     "Give each rank its own PROMETHEUS_MULTIPROC_DIR, such as ROOT/dp0 and ROOT/dp1, or set layout.engines."},
    {"liveness_unknown", Severity::kWarning, true, "Dead writers' gauges stay in, and a dead rank reads as up.",
     "Run as the application's user, or grant CAP_LEASE."},
    {"mode_conflict", Severity::kWarning, false, "All its writers are merged by the mode of the newest live shard.",
     "Use one multiprocess_mode, or choose with a within_rank rule."},
    {"bucket_mismatch", Severity::kWarning, false,
     "Their union is served, so quantiles are skewed at the bounds that some writers lack.",
     "Use the same buckets everywhere, and clear the directory when they change."},
    {"limit_near", Severity::kWarning, false, "None yet. Past the limit, data is left out.",
     "Stop the growth, with drop_labels if the application cannot change, or raise the limit."},
    {"watch_degraded", Severity::kWarning, false,
     "What is served is right, but every scrape lists the directory and looks at every shard.",
     "Raise fs.inotify.max_user_watches or fs.inotify.max_user_instances."},
    {"disk_low", Severity::kWarning, false, "None yet. On a full file system, writers crash with SIGBUS.",
     "Run `multiproc-exporter compact`, delete old runs, or enlarge the file system."},
    {"stale_runs", Severity::kWarning, false, "None: they are not served. They only take up space.",
     "Delete them, or give the application a fixed PROMETHEUS_MULTIPROC_DIR."},
    {"directory_ignored", Severity::kWarning, false, "Its shards are in no view and no total.",
     "Delete it if it is left from an earlier run. To serve it, name it as a rank's dir in layout.ranks."},
    {"engine_unseen", Severity::kWarning, false, "The zeros that are served may not be the server's values.",
     "If the server is starting, wait for it. If not, restart it: what is served is some other process."},
    {"compaction_failing", Severity::kWarning, false,
     "The numbers are right, but the shards of exited writers pile up.",
     "Give the exporter write access to the root; under systemd, with the drop-in compaction.conf. Check for a full "
     "disk."},
    {"engine_ended", Severity::kWarning, false,
     "None if it was replaced. If not, the rank's gauges lack its share, and its health does not show that.",
     "Set layout.engines to the number that each rank should have."},
    {"rank_unsettled", Severity::kWarning, false,
     "It may have stalled. Its health is unknown, so no probe restarts it.",
     "Send it a request. Let the exporter ask the server: see server.url and server.api_key_file."},
    {"signal_unusable", Severity::kWarning, false,
     "The signal has no value, and a stall that it would show reads as unknown.",
     "Correct it under signals, or give it an empty value there to remove it."},
    {"profile_mismatch", Severity::kWarning, false,
     "Its series are served as Python's collector serves them, with no ranks of their own, no health and no gateway "
     "view.",
     "Choose the profile that is named, or auto."},
    {"metric_inexact", Severity::kWarning, false, "It is served, and is not the true figure.",
     "Do not act on it. A drop rule leaves it out."},
    {"shard_deleted", Severity::kWarning, true,
     "Unless the counts are kept, totals fall, which Prometheus reads as a reset and then a spike, and what a live "
     "writer counts in a deleted shard is not served.",
     "Delete shards only once all their writers have ended, and use `multiproc-exporter compact` to free space. "
     "Under deleted_shards: keep, the default, a daemon that has read them goes on counting them."},
    {"shard_shared", Severity::kWarning, true, "They overwrite each other's values and series, so counts are lost.",
     "Give each process an id of its own in MultiProcessValue, and each container a directory of its own."},
    {"gauge_mode_suspect", Severity::kWarning, false,
     "It is served as its mode says, which is unlikely to be what was meant.",
     "Change its multiprocess_mode, or add a within_rank rule."},
    {"rule_unused", Severity::kWarning, false, "Values are served as if that were not there.",
     "Correct the rule, or remove it. A metric with labels is in no shard until it is first used."},
    {"processes_unseen", Severity::kWarning, false, "The process_* metrics of the rank are left out.",
     "Share the application's pid namespace. Run as its user and with all its capabilities, or grant CAP_SYS_PTRACE."},
    {"several_servers", Severity::kWarning, true,
     "Their gauges overwrite each other, so the load is one server's or the other's, and one's work hides the other's "
     "stall.",
     "Give each server its own PROMETHEUS_MULTIPROC_DIR and its own exporter, as a `multiproc-exporter run` for each "
     "does."},
    {"shards_piling_up", Severity::kWarning, false,
     "The numbers are right, but the files take more and more space. On a tmpfs that is memory.",
     "Set compaction: {enabled: true, follow_rules: true}, and scrape this exporter instead of the application. "
     "`multiproc-exporter compact --dry-run` says what would stay."},
    {"state_unusable", Severity::kWarning, false,
     "A restart of the exporter may lose incidents. CPU time and deleted shards' counts may then be lower, which "
     "Prometheus reads as a reset.",
     "Set state_dir to a directory that the exporter may write to, or to \"\" to do without."},
});

/// A kind, by its name. One that is not in `kKinds` does not compile.
class Code {
 public:
  consteval Code(const char* name) : place_(std::ranges::find(kKinds, name, &FindingKind::name) - kKinds.begin()) {
    std::ignore = kind();
  }

  constexpr const FindingKind& kind() const { return kKinds.at(place_); }
  auto operator<=>(const Code&) const = default;

 private:
  std::size_t place_;
};

}  // namespace multiproc::findings
