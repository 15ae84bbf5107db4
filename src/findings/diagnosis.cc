#include "multiproc/findings/diagnosis.h"

#include <algorithm>

#include <fmt/core.h>

#include "checks.h"
#include "multiproc/base/heap.h"
#include "multiproc/base/log.h"

namespace multiproc::findings {
namespace {

/// What only a rank's snapshot can tell, taken while that is at hand.
struct SnapshotChecks {
  Findings findings;
  RuleUses rule_uses;
};

void CheckUpkeep(const service::Upkeep& upkeep, const service::Reading& reading, Findings& out) {
  constexpr std::size_t kPileOfShards = 500;
  const bool compacts = reading.config->compaction.enabled;
  const std::string& root = reading.refreshed.overview->root;
  if (const std::string& trouble = upkeep.state_trouble.empty() ? upkeep.incident_trouble : upkeep.state_trouble;
      !trouble.empty())
    out.push_back({"state_unusable", "state_dir", trouble});
  if (compacts && !upkeep.compaction_failure.empty())
    out.push_back({"compaction_failing", root, upkeep.compaction_failure});
  const std::size_t dead = reading.ServedCounts().shards[Liveness::kDead];
  if ((compacts ? std::min(dead, upkeep.left_uncompacted) : dead) >= kPileOfShards)
    out.push_back({"shards_piling_up", root, fmt::format("{} shards are of writers that have ended", dead)});
}

void CheckProfile(const service::Reading& reading, Findings& out) {
  const std::string& profile = reading.config->profile;
  for (const std::string& server : reading.servers) {
    if (!config::IsBuiltInProfile(profile) || server == profile) continue;
    out.push_back(
        {"profile_mismatch", server,
         fmt::format("the shards have {}:* metrics, and the profile is {}", server, profile), "",
         fmt::format("Use --profile {0}, or set profile to {0} or auto. Two servers need a directory each.", server)});
  }
}

void AddOfRank(RankId rank, Findings own, Findings& out) {
  for (Finding& finding : own) out.emplace_back(std::move(finding)).rank = rank;
}

/// What several ranks have alike is one finding, of none of them.
void SortAndJoin(Findings& findings) {
  const auto identity = [](const Finding& finding) { return std::tie(finding.code, finding.subject); };
  std::ranges::stable_sort(findings, {}, identity);
  Findings joined;
  RankId last_rank;
  for (Finding& finding : findings) {
    const bool is_twin = !joined.empty() && identity(joined.back()) == identity(finding) && last_rank != finding.rank;
    const RankId twin = std::exchange(last_rank, finding.rank);
    if (is_twin) {
      joined.back().rank.reset();
      joined.back().alike.insert({twin, finding.rank});
    } else {
      joined.push_back(std::move(finding));
    }
  }
  findings = std::move(joined);
}

}  // namespace

void FindingLog::UpdateBesideCommand(std::span<const Finding> findings, Clock::time_point now) {
  const auto is_gone = [](const Finding& finding) {
    return finding.code == "rank_down" || finding.code == "engine_missing" || finding.code == "root_missing";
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
    if (beside_command_ && (code == "no_shards" || code == "rank_missing")) return log::Level::kInfo;
    return code.kind().severity == Severity::kError ? log::Level::kError : log::Level::kWarn;
  };
  const auto name = [](Code code) { return std::string(code.kind().name); };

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

Diagnosis Diagnose(service::Service& service, service::Views& views, const store::Demand& demand,
                   const service::Service::Inspector& inspect) {
  std::map<std::pair<std::string, RankId>, SnapshotChecks> checked;
  Diagnosis diagnosis{service.Read(demand, [&](const service::RankInHand& seen) {
    const std::shared_ptr<const host::ProcessTable> table = service.host().latest();
    SnapshotChecks& checks =
        checked[{seen.rank.origin, seen.id}] = {.rule_uses = FindRuleUses(seen.snapshot, *seen.rank.plan)};
    if (seen.deletions != nullptr) {
      CheckShards(seen, checks.findings);
      CheckHolders(seen, table.get(), checks.findings);
    }
    CheckGaugeModes(seen, table.get(), checks.findings);
    if (inspect) inspect(seen);
  })};
  const service::Reading& reading = diagnosis.reading;
  Findings& findings = diagnosis.findings;
  if (!reading.status()) {
    CheckFailure(reading.refreshed, findings);
    return diagnosis;
  }

  const heap::Ceiling ceiling(reading.config->limits.memory);
  const merge::View& view = views.Plan(reading, {merge::Selector::Kind::kRanks});
  for (const merge::ViewFamily* family : view.families()) diagnosis.series += family->CountServed();
  CheckFamilies(view, reading.config->limits, findings);
  CheckTree(reading, findings);
  CheckFolders(*reading.refreshed.overview, findings);
  CheckProfile(reading, findings);
  CheckUpkeep(service.upkeep(), reading, findings);
  for (const auto& [path, deleted] : reading.refreshed.deleted) CheckDeletions(deleted, {}, path, findings);
  for (const auto& [rank, health] : reading.health) {
    Findings own;
    CheckHealth(rank, reading, own);
    AddOfRank(rank, std::move(own), findings);
  }
  RuleUses rule_uses;
  for (const merge::MergedRank& rank : reading.ranks) {
    SnapshotChecks& checks = checked.at({rank.origin, rank.id});
    CheckMerge(rank, reading, checks.findings);
    AddOfRank(rank.id, std::move(checks.findings), findings);
    rule_uses.resize(std::max(rule_uses.size(), checks.rule_uses.size()));
    for (std::size_t i = 0; i < checks.rule_uses.size(); ++i) rule_uses[i].Add(checks.rule_uses[i]);
  }
  CheckRules(rule_uses, reading.ranks, findings);
  SortAndJoin(findings);
  return diagnosis;
}

}  // namespace multiproc::findings
