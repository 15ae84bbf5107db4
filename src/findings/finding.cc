#include "multiproc/findings/finding.h"

#include <algorithm>
#include <array>

#include "multiproc/base/check.h"
#include "multiproc/base/log.h"

namespace multiproc::findings {
namespace {

constexpr auto kKinds = std::to_array<Kind>({
    {Code::kRootMissing, "root_missing", Severity::kError, true, "Scrapes of shard data fail with 503.",
     "Start the application, or set root to its PROMETHEUS_MULTIPROC_DIR. Under a glob, root_owner names the user to "
     "trust."},
    {Code::kPermissionDenied, "permission_denied", Severity::kError, true,
     "What cannot be read is missing, or stays at its last values.",
     "Run as the application's user, or grant CAP_DAC_READ_SEARCH."},
    {Code::kRankMissing, "rank_missing", Severity::kError, true,
     "The rank has no series, its own endpoint gives 503, and totals lack its share.",
     "Start the rank and check where it writes, or correct layout.ranks and layout.rank_dir."},
    {Code::kRankDown, "rank_down", Severity::kError, true,
     "Its engine and live gauges are left out, its counters stand still, and its own endpoint gives 503.",
     "Restart it. Its log will say why it stopped."},
    {Code::kRankStalled, "rank_stalled", Severity::kError, false,
     "Its requests are not being served, and its /health gives 503.",
     "Restart it, and look for a hung GPU or a stopped process. If the work is only slow, raise health.stall_after."},
    {Code::kEngineMissing, "engine_missing", Severity::kError, true,
     "The rank's gauges lack that engine's share, and its /health gives 503.",
     "Restart the server. If it is meant to have fewer engines, set layout.engines."},
    {Code::kShardDamaged, "shard_damaged", Severity::kError, false,
     "Its valid entries count. The rest keep the values last read, or are missing.",
     "Find what else writes there, and check for a full disk. Once its writer has exited, delete the file; its counts "
     "then leave the totals."},
    {Code::kTypeConflict, "type_conflict", Severity::kError, false, "The series of the losing type are left out.",
     "Give the metric one type everywhere, and clear the directory when its type changes."},
    {Code::kNameCollision, "name_collision", Severity::kError, false, "The older family is left out.",
     "Rename one of the two."},
    {Code::kMetricMissing, "metric_missing", Severity::kError, false,
     "Queries and alerts on it have no data for this rank.",
     "Check that the process which sets it has PROMETHEUS_MULTIPROC_DIR before it imports prometheus_client."},
    {Code::kLimitExceeded, "limit_exceeded", Severity::kError, false,
     "What is over the limit is left out, or stays at its last values.",
     "Remove the cause, with drop_labels or drop if the application cannot change, or raise the limit."},
    {Code::kRootAmbiguous, "root_ambiguous", Severity::kWarning, false, "One match is served; the others are not.",
     "Give each service its own PROMETHEUS_MULTIPROC_DIR and its own exporter, or narrow the glob."},
    {Code::kNoShards, "no_shards", Severity::kWarning, false, "There are no series to serve from it.",
     "Check that the application has this PROMETHEUS_MULTIPROC_DIR before it imports prometheus_client. If it writes "
     "to folders below it, set layout.rank_dir."},
    {Code::kUnrankedShards, "unranked_shards", Severity::kWarning, false,
     "They count in the combined view, appear without a rank label, and are in no rank's own view.",
     "Point their writers at a rank's directory, or delete them if they are left from an earlier run."},
    {Code::kRankUnexpected, "rank_unexpected", Severity::kWarning, false,
     "It is served and counted, but has no port of its own.",
     "Add it to layout.ranks, or delete its directory if it is left from an earlier run."},
    {Code::kSeveralEngines, "several_engines", Severity::kWarning, false,
     "Their gauges are combined as if they were ranks; there are no numbers for each.",
     "Give each rank its own PROMETHEUS_MULTIPROC_DIR, such as ROOT/dp0 and ROOT/dp1, or set layout.engines."},
    {Code::kLivenessUnknown, "liveness_unknown", Severity::kWarning, true,
     "Dead writers' gauges stay in, and a dead rank reads as up.",
     "Run as the application's user, or grant CAP_LEASE."},
    {Code::kModeConflict, "mode_conflict", Severity::kWarning, false,
     "All its writers are merged by the mode of the newest live shard.",
     "Use one multiprocess_mode, or choose with a within_rank rule."},
    {Code::kBucketMismatch, "bucket_mismatch", Severity::kWarning, false,
     "Their union is served, so quantiles are skewed at the bounds that some writers lack.",
     "Use the same buckets everywhere, and clear the directory when they change."},
    {Code::kLimitNear, "limit_near", Severity::kWarning, false, "None yet. Past the limit, data is left out.",
     "Stop the growth, with drop_labels if the application cannot change, or raise the limit."},
    {Code::kWatchDegraded, "watch_degraded", Severity::kWarning, false,
     "What is served is right, but every scrape lists the directory and looks at every shard.",
     "Raise fs.inotify.max_user_watches or fs.inotify.max_user_instances."},
    {Code::kDiskLow, "disk_low", Severity::kWarning, false,
     "None yet. On a full file system, writers crash with SIGBUS.",
     "Run `multiproc-exporter compact`, delete old runs, or enlarge the file system."},
    {Code::kStaleRuns, "stale_runs", Severity::kWarning, false, "None: they are not served. They only take up space.",
     "Delete them, or give the application a fixed PROMETHEUS_MULTIPROC_DIR."},
    {Code::kDirectoryIgnored, "directory_ignored", Severity::kWarning, false, "Its shards are in no view and no total.",
     "Delete it if it is left from an earlier run. To serve it, name it as a rank's dir in layout.ranks."},
    {Code::kEngineUnseen, "engine_unseen", Severity::kWarning, false,
     "The zeros that are served may not be the server's values.",
     "If the server is starting, wait for it. If not, restart it: what is served is some other process."},
    {Code::kCompactionFailing, "compaction_failing", Severity::kWarning, false,
     "The numbers are right, but the shards of exited writers pile up.",
     "Give the exporter write access to the root; under systemd, with the drop-in compaction.conf. Check for a full "
     "disk."},
    {Code::kEngineEnded, "engine_ended", Severity::kWarning, false,
     "None if it was replaced. If not, the rank's gauges lack its share, and its health does not show that.",
     "Set layout.engines to the number that each rank should have."},
    {Code::kSignalUnusable, "signal_unusable", Severity::kWarning, false,
     "The signal has no value, and a stall that it would show reads as unknown.",
     "Correct it under signals, or give it an empty value there to remove it."},
    {Code::kProfileMismatch, "profile_mismatch", Severity::kWarning, false,
     "Its series are served as Python's collector serves them, with no ranks of their own, no health and no gateway "
     "view.",
     "Choose the profile that is named, or auto."},
    {Code::kMetricInexact, "metric_inexact", Severity::kWarning, false, "It is served, and is not the true figure.",
     "Do not act on it. A drop rule leaves it out."},
    {Code::kShardDeleted, "shard_deleted", Severity::kWarning, true,
     "Unless the counts are kept, totals fall, which Prometheus reads as a reset and then a spike, and what a live "
     "writer counts in a deleted shard is not served.",
     "Delete shards only once all their writers have ended, and use `multiproc-exporter compact` to free space. "
     "Under deleted_shards: keep, the default, a daemon that has read them goes on counting them."},
    {Code::kShardShared, "shard_shared", Severity::kWarning, true,
     "They overwrite each other's values and series, so counts are lost.",
     "Give each process an id of its own in MultiProcessValue, and each container a directory of its own."},
    {Code::kGaugeModeSuspect, "gauge_mode_suspect", Severity::kWarning, false,
     "It is served as its mode says, which is unlikely to be what was meant.",
     "Change its multiprocess_mode, or add a within_rank rule."},
    {Code::kRuleUnused, "rule_unused", Severity::kWarning, false, "Values are served as if that were not there.",
     "Correct the rule, or remove it. A metric with labels is in no shard until it is first used."},
    {Code::kProcessesUnseen, "processes_unseen", Severity::kWarning, false,
     "The process_* metrics of the rank are left out.",
     "Run as the application's user or grant CAP_SYS_PTRACE, and share its pid namespace. Or remove process_metrics."},
    {Code::kSeveralServers, "several_servers", Severity::kWarning, true,
     "Their gauges overwrite each other, so the load is one server's or the other's, and one's work hides the other's "
     "stall.",
     "Give each server its own PROMETHEUS_MULTIPROC_DIR and its own exporter, as a `multiproc-exporter run` for each "
     "does."},
    {Code::kShardsPilingUp, "shards_piling_up", Severity::kWarning, false,
     "The numbers are right, but the files take more and more space. On a tmpfs that is memory.",
     "Set compaction: {enabled: true, follow_rules: true}, and scrape this exporter instead of the application. "
     "`multiproc-exporter compact --dry-run` says what would stay."},
    {Code::kStateUnusable, "state_unusable", Severity::kWarning, false,
     "After a restart of the exporter, CPU time and deleted shards' counts may be lower, which Prometheus reads as a "
     "reset.",
     "Set state_dir to a directory that the exporter may write to, or to \"\" to do without."},
});

}  // namespace

std::span<const Kind> Kinds() { return kKinds; }

const Kind& KindOf(Code code) {
  const auto* kind = std::ranges::find(kKinds, code, &Kind::code);
  CHECK(kind != kKinds.end());
  return *kind;
}

void FindingLog::UpdateBesideCommand(std::span<const Finding> findings, Clock::time_point now) {
  const auto is_gone = [](const Finding& finding) {
    return finding.code == Code::kRankDown || finding.code == Code::kEngineMissing ||
           finding.code == Code::kRootMissing;
  };
  beside_command_ = true;
  gone_since_ = std::ranges::any_of(findings, is_gone) ? std::optional(gone_since_.value_or(now)) : std::nullopt;
  if (!gone_since_ || now - *gone_since_ >= std::chrono::seconds(15)) {
    Update(findings);
    return;
  }
  Findings others;
  std::ranges::remove_copy_if(findings, std::back_inserter(others), is_gone);
  Update(others);
}

void FindingLog::Update(std::span<const Finding> findings) {
  constexpr std::size_t kLoggedPerCode = 20;
  const auto level = [this](Code code) {
    if (beside_command_ && (code == Code::kNoShards || code == Code::kRankMissing)) return log::Level::kInfo;
    return KindOf(code).severity == Severity::kError ? log::Level::kError : log::Level::kWarn;
  };
  const auto name = [](Code code) { return std::string(KindOf(code).name); };

  auto gone = std::exchange(logged_, {});
  for (const Finding& finding : findings) logged_[finding.code].insert(gone[finding.code].extract(finding.subject));
  std::map<Code, std::size_t> folded;
  for (const Finding& finding : findings) {
    std::set<std::string>& subjects = logged_[finding.code];
    if (subjects.contains(finding.subject)) continue;
    if (subjects.size() >= kLoggedPerCode) {
      ++folded[finding.code];
      continue;
    }
    subjects.insert(finding.subject);
    log::Write(level(finding.code), "finding",
               {{"code", name(finding.code)},
                {"subject", finding.subject},
                {"seen", finding.seen},
                {"remedy", std::string(finding.remedy())}});
  }
  for (auto& [code, count] : folded) {
    if (count >= 2 * folded_[code]) {
      log::Write(level(code), "more findings of one code", {{"code", name(code)}, {"count", std::to_string(count)}});
    } else {
      count = folded_[code];
    }
  }
  folded_ = std::move(folded);
  for (const auto& [code, subjects] : gone) {
    for (const std::string& subject : subjects)
      log::Info("finding cleared", {{"code", name(code)}, {"subject", subject}});
  }
}

}  // namespace multiproc::findings
