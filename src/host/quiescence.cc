#include "multiproc/host/quiescence.h"

#include <map>
#include <thread>

#include "multiproc/base/clock.h"
#include "proc_files.h"

namespace multiproc::host {
namespace {

using namespace std::chrono_literals;

constexpr auto kWaitForHiddenThreads = 2s;
constexpr auto kPatience = 20s;
/// User and system time are each rounded down, so this means at least one whole tick.
constexpr std::uint64_t kEnoughTicks = 3;

bool MayBeInOpen(const TaskStatus& task) { return !task.kernel_thread && (task.state == 'R' || task.state == 'D'); }

bool HasGone(const Error& error) { return error.cause == Cause::kNotFound; }

}  // namespace

Status AwaitQuiescence(const std::stop_token& stop) {
  const auto start = Clock::now();
  const std::vector<pid_t> pids = ListIds("/proc");
  bool sees_all = !pids.empty() && SeesAllProcesses();
  std::map<std::string, std::uint64_t> busy;
  for (const pid_t pid : pids) {
    if (pid == ::getpid()) continue;
    const std::string tasks = ProcPath(pid) + "/task/";
    const auto entries = ListDirectory(tasks);
    if (!entries) {
      sees_all = sees_all && HasGone(entries.error());
      continue;
    }
    for (const DirectoryEntry& entry : *entries) {
      const auto task = ReadTask(tasks + entry.name);
      sees_all = sees_all && (task || HasGone(task.error()));
      if (task && MayBeInOpen(*task)) busy.emplace(tasks + entry.name, task->cpu_ticks);
    }
  }
  while (!busy.empty() || (!sees_all && Clock::now() - start < kWaitForHiddenThreads)) {
    if (stop.stop_requested()) return Error{"interrupted"};
    if (!busy.empty() && Clock::now() - start > kPatience) {
      return Error{"the thread " + busy.begin()->first + " is stuck in the kernel, and could be opening a shard"};
    }
    std::this_thread::sleep_for(2ms);
    std::erase_if(busy, [](const auto& thread) {
      const auto task = ReadTask(thread.first);
      return task ? !MayBeInOpen(*task) || task->cpu_ticks >= thread.second + kEnoughTicks : HasGone(task.error());
    });
  }
  return {};
}

}  // namespace multiproc::host
