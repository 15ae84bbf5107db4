#include "multiproc/daemon/stopper.h"

#include <csignal>
#include <ranges>

#include "multiproc/base/log.h"

namespace multiproc::daemon {
namespace {

/// Its descendants, and the service's processes that it has started and lost.
std::set<host::Identity> FindOffspring(const host::Identity& command, const service::Reading& reading,
                                       const host::ProcessTable& table) {
  std::set<host::Identity> offspring;
  for (const merge::MergedRank& rank : reading.ranks) {
    for (const host::Identity& process : rank.roster->processes) {
      if (reading.config->layout.is_private && process.start_ticks >= command.start_ticks) offspring.insert(process);
    }
  }
  for (const host::Process& process : table.processes | std::views::values) {
    if (!process.is_exporter && table.DescendsFrom(process.identity, command.pid)) offspring.insert(process.identity);
  }
  return offspring;
}

}  // namespace

void Stopper::Follow(const service::Reading& reading, host::HostWatch& host) {
  const auto& [rank, worst] = reading.WorstFor(health::Probe::kLive);
  const health::Verdict& verdict = worst.verdict;
  if (!reading.Counts(rank) || !verdict.needs_restart()) {
    down_since_.reset();
    return;
  }
  // A server that is shutting down, or replacing a rank, looks dead for a while.
  if (!down_since_) down_since_ = Clock::now();
  if (verdict.health == health::Health::kDown && Clock::now() - *down_since_ < reading.config->health.stall_after / 4)
    return;

  host.Ask(NextSerial(), std::chrono::seconds(10));
  const std::optional<host::Identity> command = host::Find(reading.config->layout.command);
  const std::shared_ptr<const host::ProcessTable> table = host.latest();
  if (!command || !table) return;
  log::Error("killing the command",
             {{"rank", RankName(rank)}, {"health", std::string(ToString(verdict.health))}, {"reason", verdict.reason}});
  const std::set<host::Identity> offspring = FindOffspring(*command, reading, *table);
  // The command goes first, or it might see a child die and exit as if all were well.
  ::kill(command->pid, SIGKILL);
  for (const host::Identity& process : offspring) {
    if (!host::HasEnded(process)) ::kill(process.pid, SIGKILL);
  }
}

}  // namespace multiproc::daemon
