#include "multiproc/host/conduct.h"

#include <algorithm>
#include <thread>

#include "multiproc/base/text.h"
#include "proc_files.h"

namespace multiproc::host {
namespace {

/// A process's states and CPU time at each of a few glances.
struct Glimpses {
  std::string states;
  std::vector<std::pair<Clock::time_point, std::uint64_t>> ticks;
  bool has_ended = false;
};

Conduct Conclude(const Identity& process, const Glimpses& seen) {
  using enum Conduct::Doing;
  if (seen.has_ended) return {};
  const auto mostly = [&](char state) { return 2 * std::ranges::count(seen.states, state) > std::ssize(seen.states); };
  const auto channel = ReadFile(ProcPath(process.pid) + "/wchan");
  Conduct conduct{.doing = kBlocked,
                  .state = seen.states.back(),
                  .cpu_cores = TicksToSeconds(seen.ticks.back().second - seen.ticks.front().second) /
                               Seconds(seen.ticks.back().first - seen.ticks.front().first),
                  .wait_channel = std::string(channel && *channel != "0" ? Trim(*channel) : "")};
  // On a crowded host, a process that never waits still gets little of a core.
  if (conduct.cpu_cores >= 0.5 || mostly('R')) conduct.doing = kSpinning;
  if (mostly('D')) conduct.doing = kInKernel;
  if (conduct.state != 'D' && IsHalted(process)) conduct.doing = kStopped;
  return conduct;
}

}  // namespace

std::vector<Conduct> WatchConduct(std::span<const Identity> processes) {
  constexpr int kGlances = 5;
  std::vector<Glimpses> seen(processes.size());
  for (int glance = 0; glance < kGlances && !std::ranges::all_of(seen, &Glimpses::has_ended); ++glance) {
    if (glance > 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    for (std::size_t i = 0; i < processes.size(); ++i) {
      const auto task = ReadTask(ProcPath(processes[i].pid));
      seen[i].has_ended =
          seen[i].has_ended || !task || task->is_zombie() || task->start_ticks != processes[i].start_ticks;
      if (seen[i].has_ended) continue;
      seen[i].states += task->state;
      seen[i].ticks.emplace_back(Clock::now(), task->cpu_ticks);
    }
  }
  std::vector<Conduct> conduct;
  conduct.reserve(processes.size());
  for (std::size_t i = 0; i < processes.size(); ++i) conduct.push_back(Conclude(processes[i], seen[i]));
  return conduct;
}

}  // namespace multiproc::host
