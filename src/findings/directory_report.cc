#include "multiproc/findings/directory_report.h"

#include <algorithm>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/text.h"
#include "multiproc/base/users.h"
#include "multiproc/merge/replica_plan.h"

namespace multiproc::findings {
namespace {

void CheckShards(const snapshot::Snapshot& snapshot, const std::string& directory, const Limits& limits,
                 Findings& out) {
  for (const snapshot::Shard* shard : snapshot.troubled) {
    const std::string path = directory + '/' + shard->file_name;
    const snapshot::Troubles& troubles = shard->troubles;
    if (troubles.access)
      out.push_back(
          AccessFinding(path, "cannot read it: " + troubles.access->Reason(), *troubles.access, Code::kShardDamaged));
    if (!troubles.damage.empty()) out.push_back({Code::kShardDamaged, path, troubles.damage});
    if (!troubles.excess.empty()) out.push_back({Code::kLimitExceeded, path, troubles.excess});
    if (troubles.crowded_out) {
      out.push_back({Code::kLimitExceeded, path,
                     fmt::format("it has families for which limits.families ({}) or limits.memory ({}) leaves no room",
                                 limits.families, HumanBytes(limits.memory))});
    }
  }
  if (IsNear(snapshot.metrics.size(), limits.families)) {
    out.push_back({Code::kLimitNear, directory,
                   fmt::format("{} of limits.families ({})", snapshot.metrics.size(), limits.families)});
  }
  if (!IsNear(snapshot.used_bytes, limits.bytes_per_shard)) return;
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (shard->troubles.any() || !IsNear(shard->used, limits.bytes_per_shard)) continue;
    out.push_back({Code::kLimitNear, directory + '/' + shard->file_name,
                   fmt::format("{} of limits.bytes_per_shard ({})", HumanBytes(shard->used),
                               HumanBytes(limits.bytes_per_shard))});
  }
}

void CheckLiveness(const snapshot::Snapshot& snapshot, const std::string& directory, Findings& out) {
  const std::size_t unknown = snapshot.shard_tally[Liveness::kUnknown];
  if (unknown == 0) return;
  for (const snapshot::Shard* shard : snapshot.unfixed) {
    if (shard->evidence == Evidence::kDisabled) return;
    if (shard->liveness != Liveness::kUnknown || shard->evidence == Evidence::kNotProbed) continue;
    Finding finding{Code::kLivenessUnknown, directory};
    if (shard->evidence == Evidence::kRemote) {
      finding.seen = "it is on a network or FUSE file system, where writers may be on other hosts";
      finding.special_remedy = "Move the root to a local file system, such as a tmpfs under /run.";
    } else if (shard->leases_unsupported) {
      finding.seen =
          "the kernel or the file system has no leases, as under gVisor, and /proc does not show every writer";
      finding.special_remedy =
          "Use a kernel that has leases, with fs.leases-enable set to 1, or set liveness to none and have the "
          "application call mark_process_dead.";
    } else {
      finding.seen = fmt::format("no lease is allowed on {}, which belong to {}; the exporter runs as {}",
                                 Counted(unknown, "shard"), UserName(shard->file.owner), UserName(::geteuid()));
    }
    out.push_back(std::move(finding));
    return;
  }
}

bool IsAboveZero(const snapshot::Metric& metric) {
  return std::ranges::any_of(metric.holders, [](const auto& holder) {
    return std::ranges::any_of(holder.second.entries,
                               [&](std::uint32_t entry) { return holder.first->entries.values[entry] > 0; });
  });
}

void CheckExpectations(const snapshot::Snapshot& snapshot, const merge::MergedRank& rank, DirectoryReport& report) {
  for (const auto& [metric, when, hint] : rank.plan->rules->expect) {
    if (snapshot.shards.empty() || rank.plan->Find(metric) != nullptr) continue;
    const merge::RankFamily* trigger = when.empty() ? nullptr : rank.plan->Find(when);
    report.needs_values = report.needs_values || trigger != nullptr;
    if (!when.empty() && (trigger == nullptr || !IsAboveZero(trigger->MetricIn(snapshot)))) continue;
    std::string seen = fmt::format("no shard in {} has {}", rank.origin, metric);
    if (!when.empty()) seen += fmt::format(", though {} is above 0", when);
    report.unmet_expectations.push_back(
        {Code::kMetricMissing, fmt::format("{} in {}", metric, RankName(rank.id)), seen, metric, hint});
  }
}

void CheckReplicas(const merge::MergedRank& rank, DirectoryReport& report) {
  const merge::RankPlan& plan = *rank.plan;
  for (const auto& [metric, with_replicas, why, hint] : plan.rules->inexact) {
    const auto varies = [&](const std::string& label) { return plan.replicated_along.contains(label); };
    const merge::RankFamily* family = plan.Find(metric);
    if (family != nullptr && !family->policy.dropped() && std::ranges::any_of(with_replicas, varies))
      report.findings.push_back({Code::kMetricInexact, metric, why, metric, hint});
  }
  if (!rank.values) {
    const auto has_replicas = [](const merge::RankFamily& one) { return merge::ReplicaPlan::Applies(one.policy); };
    if (rank.shards[Liveness::kDead] > 0 && std::ranges::any_of(plan.families, has_replicas))
      report.needs_values = true;
    return;
  }
  for (const auto& [metric, rows] : rank.values->held_back) {
    report.findings.push_back(
        {Code::kMetricInexact, metric,
         "a replica that has ended is ahead of the live ones, so it stands still until they pass it", metric,
         "Clear the directory before each start of the server."});
  }
}

}  // namespace

void Examiner::JudgeGaugesAndRules(const snapshot::Snapshot& snapshot, const merge::MergedRank& rank) {
  const merge::RankPlan& plan = *rank.plan;
  if (plan.serial == plan_serial_ && snapshot.writes == writes_) return;
  const Clock::time_point start = Clock::now();
  if (start < next_judgement_) return;
  if (plan.serial != plan_serial_) {
    rule_uses_ = std::make_shared<const RuleUses>(FindRuleUses(snapshot, plan));
    rival_servers_ = FindRivalServers(snapshot, rank.origin);
  }
  suspect_gauges_ = FindSuspectGauges(snapshot, plan);
  plan_serial_ = plan.serial;
  writes_ = snapshot.writes;
  next_judgement_ = start + 20 * (Clock::now() - start);
}

DirectoryReport Examiner::Examine(const snapshot::Snapshot& snapshot, const merge::MergedRank& rank,
                                  const locate::DirectoryInfo& directory,
                                  const std::shared_ptr<const host::HostScan>& scan, const Limits& limits,
                                  bool in_haste) {
  const bool may_have_ended =
      (!holdings_.shared.empty() || holdings_.deleted.count > 0) && Clock::now() > holdings_until_;
  if (scan != nullptr && (scan != scan_ || may_have_ended)) {
    scan_ = scan;
    holdings_ = CheckHolders(snapshot, directory, *scan);
    holdings_until_ = Clock::now() + std::chrono::seconds(1);
  }
  DirectoryReport report{.shards = snapshot.shard_tally,
                         .writers = snapshot.writer_tally,
                         .used_bytes = snapshot.used_bytes,
                         .findings = holdings_.shared};
  CheckDeletions(snapshot.deletions, holdings_.deleted, rank.origin, report.findings);
  CheckShards(snapshot, rank.origin, limits, report.findings);
  CheckLiveness(snapshot, rank.origin, report.findings);
  CheckExpectations(snapshot, rank, report);
  CheckReplicas(rank, report);
  if (!in_haste || !rule_uses_) JudgeGaugesAndRules(snapshot, rank);
  report.findings.insert(report.findings.end(), rival_servers_.begin(), rival_servers_.end());
  report.suspect_gauges = suspect_gauges_;
  report.rule_uses = rule_uses_;
  return report;
}

}  // namespace multiproc::findings
