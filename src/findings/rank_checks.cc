#include <algorithm>

#include <fmt/core.h>

#include "checks.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

void CheckAbsent(int rank, const service::Reading& reading, Findings& out) {
  const store::Overview& overview = *reading.refreshed.overview;
  if (reading.refreshed.ranks_from_label) {
    out.push_back({"rank_missing", RankName(rank),
                   fmt::format("no series in {} has {}=\"{}\"", overview.root, reading.config->ranks_from_label, rank),
                   "",
                   "Start the rank, or correct layout.ranks. A server without data parallelism may set no such label; "
                   "then remove layout.ranks."});
  } else if (!overview.failures.contains(rank)) {
    out.push_back({"rank_missing", RankName(rank),
                   "there is no directory of its own at " +
                       Join(locate::RankPaths(reading.config->layout, overview.root, rank), " or ")});
  }
}

void CheckPresence(const roster::Roster& roster, const std::string& origin, const locate::Layout& layout,
                   Findings& out) {
  using enum roster::RankState;
  const std::string rank = RankName(roster.place.rank);
  const bool from_label = roster.place.has_label_ranks;
  if (roster.shards.total() == 0)
    out.push_back({roster.state == kMissing ? Code("rank_missing") : Code("no_shards"), rank,
                   "there are no shards in " + origin});
  if (roster.of_earlier_run) {
    out.push_back(
        {"rank_down", rank, "it has only the series of an earlier run in " + origin, "",
         "If it is starting, wait for it. If the server has fewer ranks now, clear the directory at the next start."});
  } else if (roster.state == kDown && !roster.never_used && !roster.awaits_processes()) {
    out.push_back({"rank_down", rank,
                   fmt::format("every {} {}in {} is dead", roster.engines.marked ? "engine" : "writer",
                               from_label ? "of it " : "", origin)});
  }
  if (roster.place.rank && !layout.expected.empty() && !roster.place.is_expected)
    out.push_back({"rank_unexpected", rank,
                   origin + (from_label ? " has its series" : " exists") + ", but layout.ranks does not list it"});
  if (!roster.missing_engines.empty()) out.push_back({"engine_missing", rank, roster.missing_engines});
  if (!roster.ended_engines.empty() && layout.engines == 0) {
    out.push_back(
        {"engine_ended", rank,
         "a live engine ran beside " + Join(roster.ended_engines, ", ") + ", and may or may not be its replacement"});
  }
}

void CheckStrayRankLabel(const merge::MergedRank& root, const RankLabel& label, Findings& out) {
  for (const merge::RankFamily& family : root.plan->families) {
    for (const Row& row : family.layout->rows) {
      if (label.ValueIn(row.labels).empty() || label.RankOf(row.labels)) continue;
      out.push_back({"unranked_shards", root.origin,
                     fmt::format("some series have {}={}, which is not a plain number below limits.ranks ({})",
                                 label.name, Quoted(label.ValueIn(row.labels)), label.limit),
                     "", "Check layout.ranks_from_label, or raise limits.ranks."});
      return;
    }
  }
}

void CheckRanksElsewhere(const service::Reading& reading, Findings& out) {
  if (reading.health.empty() || !reading.WorstFor(health::Probe::kReady).second.verdict.is_ready()) return;
  const std::size_t in_all = reading.sightings->Of(reading.health.begin()->first).ranks_in_all;
  if (in_all <= reading.health.size()) return;
  out.push_back({"metric_inexact", "the combined view and named views",
                 fmt::format("this host has {} of the server's {} ranks, and they have only its load",
                             reading.health.size(), in_all),
                 "", "Run an exporter on each host, and add them up in Prometheus. Do not route by this one alone."});
}

void CheckRoot(const merge::MergedRank& root, const service::Reading& reading, Findings& out) {
  const roster::Roster& roster = *root.roster;
  const store::Refreshed& refreshed = reading.refreshed;
  if (refreshed.ranks_from_label) {
    CheckStrayRankLabel(root, refreshed.overview->options->rank_label, out);
    CheckRanksElsewhere(reading, out);
  } else if (!roster.place.is_rank && roster.shards.total() > 0 && !root.only_zeros) {
    out.push_back({"unranked_shards", root.origin,
                   fmt::format("{} beside the ranks' directories, {} with a live writer",
                               Counted(roster.shards.total(), "shard"), roster.shards[Liveness::kAlive])});
  } else if (roster.awaits_first_engine && roster.shards.total() > 0 && refreshed.choice->restart_of.empty() &&
             locate::IsMountPoint(*refreshed.served.front()->fd)) {
    // A launcher puts the ranks beside its root. Where the root alone is mounted, only the launcher can be seen.
    out.push_back({"engine_unseen", root.origin,
                   fmt::format("no writer has set {}, and the root is a mount point, so ranks beside it may be hidden",
                               Join(reading.config->roster.marker.names(), " or ")),
                   "", "If the server is starting, wait for it. If not, mount the root's parent instead of the root."});
  }
}

/// Whether the rank fits `test`, or with a rank label, any that shares its directory.
bool AnyBeside(const merge::MergedRank& rank, const service::Reading& reading, const auto& test) {
  return test(rank) || (reading.refreshed.ranks_from_label && std::ranges::any_of(reading.ranks, test));
}

void CheckExpectations(const merge::MergedRank& rank, const service::Reading& reading, Findings& out) {
  for (const merge::Expectation& expected : rank.plan->rules->expect) {
    const auto has_it = [&](const merge::MergedRank& one) { return one.plan->Find(expected.metric) != nullptr; };
    const auto is_triggered = [&](const merge::MergedRank& one) {
      const merge::RankFamily* trigger = one.plan->Find(expected.when);
      return trigger != nullptr && std::ranges::any_of(one.ValuesOf(*trigger), [](double value) { return value > 0; });
    };
    if (AnyBeside(rank, reading, has_it) || !(expected.when.empty() || AnyBeside(rank, reading, is_triggered)))
      continue;
    std::string seen = fmt::format("no shard in {} has {}", rank.origin, expected.metric);
    if (!expected.when.empty()) seen += fmt::format(", though {} is above 0", expected.when);
    out.push_back({"metric_missing", fmt::format("{} in {}", expected.metric, RankName(rank.id)), seen, expected.metric,
                   expected.hint});
  }
}

void CheckReplicas(const merge::MergedRank& rank, const service::Reading& reading, Findings& out) {
  for (const merge::Inexactness& inexact : rank.plan->rules->inexact) {
    const auto has_replicas = [&](const merge::MergedRank& one) {
      return std::ranges::any_of(inexact.with_replicas,
                                 [&](const auto& label) { return one.plan->replicated_along.contains(label); });
    };
    const merge::RankFamily* family = rank.plan->Find(inexact.metric);
    if (family != nullptr && !family->policy.dropped() && !family->has_writer_labels &&
        AnyBeside(rank, reading, has_replicas))
      out.push_back({"metric_inexact", inexact.metric, inexact.why, inexact.metric, inexact.hint});
  }
  for (const auto& [metric, rows] : rank.values->held_back) {
    out.push_back({"metric_inexact", metric,
                   "a replica that has ended is ahead of the live ones, so it stands still until they pass it", metric,
                   "Clear the directory before each start of the server."});
  }
}

}  // namespace

void CheckHealth(RankId rank, const service::Reading& reading, Findings& out) {
  const merge::MergedRank* merged = reading.Find(rank);
  const health::RankHealth& health = reading.health.at(rank);
  const health::Verdict& verdict = health.verdict;
  const roster::Roster& roster = *health.roster;
  const std::string name = RankName(rank);
  const std::string& hint = reading.config->server.profile.hint;
  if (const std::string& flag = reading.sightings->Of(rank).statistics_off;
      !flag.empty() && !roster.place.has_label_ranks) {
    out.push_back({"metric_missing", name, "the server was started with " + flag, "", hint});
    return;
  }
  if (verdict.nuance == health::Nuance::kUnmeasured) {
    out.push_back({"metric_missing", name, verdict.reason, "", hint});
    return;
  }
  // What a server that is loading has yet to write is not missing.
  const bool has_phase_of_its_own = roster.phase == roster::Phase::kStarting || roster.phase == roster::Phase::kRunning;
  if (verdict.health == health::Health::kStarting && !has_phase_of_its_own) return;
  if (merged == nullptr) {
    if (rank) CheckAbsent(*rank, reading, out);
    return;
  }
  CheckPresence(roster, merged->origin, reading.config->layout, out);
  if (verdict.health == health::Health::kStalled) out.push_back({"rank_stalled", name, verdict.reason});
  if (verdict.health == health::Health::kDown && roster.phase == roster::Phase::kRunning)
    out.push_back({"rank_down", name, verdict.reason});
  if (verdict.nuance == health::Nuance::kUnsettled) {
    const bool lacks_progress =
        !ValueOf(health.signals(), health::kProgress) && reading.config->health.own_signals.empty();
    out.push_back({"rank_unsettled", name, verdict.reason, "", lacks_progress ? hint : ""});
  }
  if (health.may_have_lost_engine())
    out.push_back({"engine_unseen", name, "no writer has set the marker, but an engine has made progress here"});
  for (const auto& [signal, value] : health.signals()) {
    if (!value.fault.empty()) out.push_back({"signal_unusable", fmt::format("{} in {}", signal, name), value.fault});
  }
}

void CheckMerge(const merge::MergedRank& rank, const service::Reading& reading, Findings& out) {
  const config::Config& config = *reading.config;
  const roster::Roster& roster = *rank.roster;
  const std::vector<std::string>& engines = roster.engines.ids;
  if (engines.size() > std::max<std::size_t>(config.layout.engines, 1) && !config.roster.marker.has_replicas()) {
    out.push_back({"several_engines", RankName(rank.id),
                   fmt::format("{} live engines write to {}: {}", engines.size(), rank.origin, Join(engines, ", "))});
  }
  if (roster.has_unseen_writers && config.application_usage && config.names_usage)
    out.push_back({"processes_unseen", RankName(rank.id), "/proc does not show all its writers"});
  if (!rank.id) CheckRoot(rank, reading, out);
  if (roster.place.is_rank && roster.shards.total() > 0) CheckExpectations(rank, reading, out);
  CheckReplicas(rank, reading, out);
}

}  // namespace multiproc::findings
