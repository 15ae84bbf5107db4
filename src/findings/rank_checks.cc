#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

void CheckPresence(const RankStatus& status, const merge::MergedRank& rank, Findings& out) {
  using enum health::RankState;
  const auto add = [&](Code code, std::string seen) { out.push_back({code, RankName(status.rank), std::move(seen)}); };
  if (rank.shards.total() == 0) {
    add(status.health.state == kMissing ? Code::kRankMissing : Code::kNoShards,
        "there are no shards in " + rank.origin);
  }
  if (status.health.of_earlier_run) {
    out.push_back(
        {Code::kRankDown, RankName(status.rank), "it has only the series of an earlier run in " + rank.origin, "",
         "If it is starting, wait for it. If the server has fewer ranks now, clear the directory at the next start."});
  } else if (status.health.state == kDown && !status.health.never_used) {
    add(Code::kRankDown, fmt::format("every {} {}in {} is dead", rank.plan->engines.marked ? "engine" : "writer",
                                     rank.from_label && rank.id ? "of it " : "", rank.origin));
  }
}

void CheckHealth(const RankStatus& status, const locate::Layout& layout, Findings& out) {
  const health::RankHealth& health = status.health;
  const std::string rank = RankName(status.rank);
  if (health.verdict.health == health::Health::kStalled)
    out.push_back({Code::kRankStalled, rank, health.verdict.reason});
  if (!health.missing_engines.empty()) out.push_back({Code::kEngineMissing, rank, health.missing_engines});
  if (health.may_have_lost_engine)
    out.push_back({Code::kEngineUnseen, rank, "no writer has set the marker, but an engine has made progress here"});
  if (!health.outlived.empty() && layout.engines == 0) {
    out.push_back(
        {Code::kEngineEnded, rank,
         "a live engine ran beside " + Join(health.outlived, ", ") + ", and may or may not be its replacement"});
  }
  for (const auto& [name, signal] : health.signals) {
    if (!signal.fault.empty())
      out.push_back({Code::kSignalUnusable, fmt::format("{} in {}", name, rank), signal.fault});
  }
}

}  // namespace

void CheckRank(const RankStatus& status, const store::Overview& overview, bool from_label, Findings& out) {
  const locate::Layout& layout = overview.options->layout;
  if (status.merged == nullptr) {
    if (!status.rank || overview.failures.contains(status.rank)) return;
    if (from_label) {
      out.push_back(
          {Code::kRankMissing, RankName(status.rank),
           fmt::format("no series in {} has {}=\"{}\"", overview.root, overview.options->rank_label.name, *status.rank),
           "",
           "Start the rank, or correct layout.ranks. A server without data parallelism may set no such label; "
           "then remove layout.ranks."});
      return;
    }
    out.push_back({Code::kRankMissing, RankName(status.rank),
                   "there is no directory of its own at " +
                       Join(locate::RankPaths(layout, overview.root, *status.rank), " or ")});
    return;
  }
  CheckPresence(status, *status.merged, out);
  CheckHealth(status, layout, out);
  if (status.rank && !layout.expected.empty() && !layout.expected.contains(*status.rank)) {
    out.push_back(
        {Code::kRankUnexpected, RankName(status.rank),
         status.merged->origin + (from_label ? " has its series" : " exists") + ", but layout.ranks does not list it"});
  }
}

void CheckRankLabel(const merge::MergedRank& root, const RankLabel& label, Findings& out) {
  const std::string& value = root.plan->stray_label_value;
  if (value.empty()) return;
  out.push_back({Code::kUnrankedShards, root.origin,
                 fmt::format("some series have {}={}, which is not a plain number below limits.ranks ({})", label.name,
                             Quoted(value), label.limit),
                 "", "Check layout.ranks_from_label, or raise limits.ranks."});
}

void CheckEngines(const merge::MergedRank& rank, const locate::Layout& layout, Findings& out) {
  const std::vector<std::string>& engines = rank.plan->engines.ids;
  if (engines.size() <= std::max<std::size_t>(layout.engines, 1)) return;
  if (rank.plan->has_replicated_engines()) return;
  out.push_back({Code::kSeveralEngines, RankName(rank.id),
                 fmt::format("{} live engines write to {}: {}", engines.size(), rank.origin, Join(engines, ", "))});
}

}  // namespace multiproc::findings
