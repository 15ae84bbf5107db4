#include <algorithm>
#include <ranges>
#include <thread>

#include <boost/json/parse.hpp>
#include <fmt/core.h>

#include "commands.h"
#include "multiproc/host/ports.h"
#include "multiproc/http/client.h"
#include "multiproc/report/reports.h"

namespace multiproc::commands {
namespace {

using namespace std::chrono_literals;
using Judgements = std::map<RankId, health::Judgement>;

/// Throws if it is not as `/api/status` gives it.
Judgements ReadJudgements(const boost::json::value& status) {
  Judgements judgements;
  for (const boost::json::value& rank : status.at("ranks").as_array()) {
    const auto text = [&](const char* key) { return report::TextIn(rank.at(key)); };
    const auto* found = std::ranges::find(health::kEveryHealth, text("health"), [](auto one) { return ToString(one); });
    const auto nuance = std::ranges::find(health::kNuances, text("health_note")) - health::kNuances.begin();
    health::Judgement& judgement = judgements[report::RankIn(rank.at("rank"))];
    judgement.verdict = {health::kEveryHealth.at(found - health::kEveryHealth.begin()), text("health_reason"),
                         static_cast<health::Nuance>(nuance % std::ssize(health::kNuances))};
    judgement.since = rank.at("health_since").to_number<double>();
    if (!rank.at("last_progress").is_null()) judgement.last_progress = rank.at("last_progress").to_number<double>();
  }
  return judgements;
}

/// Of the ranks in `reading`, by a daemon that has their directory open. No other port than such a daemon's is tried.
Result<Judgements> AskDaemon(const service::Reading& reading, const host::ProcessTable& table) {
  Error failure{"no daemon is seen to serve this directory"};
  const auto& directories = reading.refreshed.overview->directories;
  const auto deadline = Clock::now() + 5s;
  for (const auto& [pid, process] : table.processes) {
    if (directories.empty() || pid == ::getpid() || !host::RunsOurProgram(pid) ||
        !host::HoldsDirectory(pid, directories.front().file))
      continue;
    const auto ports = host::FindPorts(std::array{pid}, std::nullopt);
    for (const host::OpenPort& port : ports ? *ports : std::vector<host::OpenPort>()) {
      const std::string url = "http://" + ToString(http::Address{port.host, port.number}) + "/api/status";
      const auto text = port.obstacle.empty() ? http::Scrape(url, deadline, 64 << 20) : Error{port.obstacle};
      try {
        if (text) return ReadJudgements(boost::json::parse(*text));
        failure = Error{fmt::format("the daemon {} cannot be asked: {}", pid, text.error().message)};
      } catch (const std::exception&) {
        failure = Error{fmt::format("the daemon {} is of another version", pid)};
      }
    }
  }
  return failure;
}

/// It has work, and neither its gauges' times nor our looks have shown it to advance.
bool IsUnproven(const health::RankHealth& rank) {
  return rank.verdict.health == health::Health::kBusy && !rank.last_progress && !rank.workload->last_step;
}

/// Only a daemon has watched for long enough to tell a stall, so its verdicts stand in place of ours.
void SettleHealth(service::Service& service) {
  const auto read = [&] { return service.Read({.families = store::Families::kNamed}); };
  service::Reading reading = read();
  const std::shared_ptr<const host::ProcessTable> table = service.host().latest();
  const Result<Judgements> theirs = table ? AskDaemon(reading, *table) : Error{"the processes cannot be read"};
  if (theirs) {
    for (const auto& [rank, judgement] : *theirs) service.judge().monitor().Adopt(rank, judgement);
    return;
  }
  const auto deadline = Clock::now() + 1s;
  for (; std::ranges::any_of(reading.health | std::views::values, IsUnproven) && Clock::now() < deadline;
       reading = read())
    std::this_thread::sleep_for(50ms);
  for (const auto& [rank, health] : reading.health) {
    if (!IsUnproven(health)) continue;
    const std::string reason =
        "it has work, and made no progress in 1s. Only a daemon can tell if it has stalled, and ";
    service.judge().monitor().Adopt(rank, {{health::Health::kUnknown, reason + theirs.error().message}});
  }
}

}  // namespace

config::ExitStatus Doctor(const config::Invocation& invocation, const config::Config& config) {
  const std::size_t findings_per_code = invocation.json ? 1000 : 10;
  return RunWithinMemory(config, [&](service::Service& service, service::Views& views) {
    // Only that shows who shares a shard, or holds a deleted one.
    service.host().Ask(NextSerial(), 10s);
    SettleHealth(service);
    const findings::Diagnosis diagnosis = findings::Diagnose(service, views);
    return PrintReport(report::StatusReport(diagnosis, views, findings_per_code), report::RenderStatus, invocation.json,
                       std::ranges::none_of(diagnosis.findings, &findings::Finding::is_error));
  });
}

}  // namespace multiproc::commands
