#include "multiproc/findings/finding.h"

#include "multiproc/base/log.h"

namespace multiproc::findings {
namespace {

constexpr auto kKinds = std::to_array<Kind>({
    {"root_missing", "Scrapes of shard data fail with 503.",
     "Start the application, or set root to its PROMETHEUS_MULTIPROC_DIR. Under a glob, root_owner names the user to "
     "trust."},
    {"permission_denied", "What cannot be read is missing, or stays at its last values.",
     "Run as the application's user, or grant CAP_DAC_READ_SEARCH."},
    {"rank_missing", "The rank has no series, its own endpoint gives 503, and totals lack its share.",
     "Start the rank and check where it writes, or correct layout.ranks and layout.rank_dir."},
    {"rank_down", "Its engine and live gauges are left out, its counters stand still, and its own endpoint gives 503.",
     "Restart it. Its log will say why it stopped."},
    {"shard_damaged", "Its valid entries count. The rest keep the values last read, or are missing.",
     "Find what else writes there, and check for a full disk. Once its writer has exited, delete the file; its counts "
     "then leave the totals."},
    {"type_conflict", "The series of the losing type are left out.",
     "Give the metric one type everywhere, and clear the directory when its type changes."},
    {"name_collision", "The older family is left out.", "Rename one of the two."},
    {"metric_missing", "Queries and alerts on it have no data for this rank.",
     "Check that the process which sets it has PROMETHEUS_MULTIPROC_DIR before it imports prometheus_client."},
    {"limit_exceeded", "What is over the limit is left out, or stays at its last values.",
     "Remove the cause, with drop_labels or drop if the application cannot change, or raise the limit."},
    {"root_ambiguous", "One match is served; the others are not.",
     "Give each service its own PROMETHEUS_MULTIPROC_DIR and its own exporter, or narrow the glob."},
    {"no_shards", "There are no series to serve from it.",
     "Check that the application has this PROMETHEUS_MULTIPROC_DIR before it imports prometheus_client. If it writes "
     "to folders below it, set layout.rank_dir."},
    {"unranked_shards", "They count in the combined view, appear without a rank label, and are in no rank's own view.",
     "Point their writers at a rank's directory, or delete them if they are left from an earlier run."},
    {"rank_unexpected", "It is served and counted, but has no port of its own.",
     "Add it to layout.ranks, or delete its directory if it is left from an earlier run."},
    {"several_engines", "Their gauges are combined as if they were ranks; there are no numbers for each.",
     "Give each rank its own PROMETHEUS_MULTIPROC_DIR, such as ROOT/dp0 and ROOT/dp1."},
    {"liveness_unknown", "Dead writers' gauges stay in, and a dead rank reads as up.",
     "Run as the application's user, or grant CAP_LEASE."},
    {"mode_conflict", "All its writers are merged by the mode of the newest live shard.",
     "Use one multiprocess_mode, or choose with a within_rank rule."},
    {"bucket_mismatch", "Their union is served, so quantiles are skewed at the bounds that some writers lack.",
     "Use the same buckets everywhere, and clear the directory when they change."},
    {"limit_near", "None yet. Past the limit, data is left out.",
     "Stop the growth, with drop_labels if the application cannot change, or raise the limit."},
    {"watch_degraded", "The numbers are right, but every scrape lists the directory and looks at every shard.",
     "Raise fs.inotify.max_user_watches or fs.inotify.max_user_instances."},
    {"disk_low", "None yet. On a full file system, writers crash with SIGBUS.",
     "Run `multiproc-exporter compact`, delete old runs, or enlarge the file system."},
    {"stale_runs", "None: they are not served. They only take up space.",
     "Delete them, or give the application a fixed PROMETHEUS_MULTIPROC_DIR."},
    {"directory_ignored", "Its shards are in no view and no total.",
     "Delete it if it is left from an earlier run. To serve it, name it as a rank's dir in layout.ranks."},
    {"engine_unseen", "The zeros that are served may not be the server's values.",
     "If the server is starting, wait for it. If not, restart it: what is served is some other process."},
});
static_assert(kKinds.size() == static_cast<std::size_t>(Code::kEngineUnseen) + 1);

}  // namespace

std::span<const Kind> Kinds() { return kKinds; }

void FindingLog::Update(std::span<const Finding> findings) {
  std::set<std::pair<Code, std::string>> gone = std::exchange(present_, {});
  for (const Finding& finding : findings) {
    const auto [place, is_first] = present_.emplace(finding.code, finding.subject);
    if (!is_first || gone.erase(*place) > 0) continue;
    log::Write(finding.is_error() ? log::Level::kError : log::Level::kWarn, "finding",
               {{"code", std::string(finding.kind().name)},
                {"subject", finding.subject},
                {"seen", finding.seen},
                {"remedy", std::string(finding.remedy())}});
  }
  for (const auto& [code, subject] : gone) {
    log::Info("finding cleared",
              {{"code", std::string(kKinds[static_cast<std::size_t>(code)].name)}, {"subject", subject}});
  }
}

}  // namespace multiproc::findings
