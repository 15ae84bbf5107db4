#include "multiproc/process/usage_meter.h"

#include <pthread.h>
#include <unistd.h>

#include <cmath>

#include "proc_files.h"

namespace multiproc::process {
namespace {

/// To a hundredth of a second, and the same at each call, though the clock may be set.
double BootTime() {
  static const double boot = std::round(static_cast<double>(StartTime({})) / 1e7) / 100;
  return boot;
}

Tasks ReadTasks() {
  const auto seconds = [per_second = static_cast<double>(::sysconf(_SC_CLK_TCK))](std::uint64_t ticks) {
    return static_cast<double>(ticks) / per_second;
  };
  Tasks tasks;
  for (const pid_t pid : ListIds("/proc")) {
    const auto status = pid != ::getpid() ? ReadTask(ProcPath(pid)) : Error{};
    if (!status || status->kernel_thread || status->is_supervisor) continue;
    tasks[pid] = {.process = status->IdentityOf(pid),
                  .parent = status->parent,
                  .usage = {.cpu_seconds = seconds(status->cpu_ticks),
                            .resident_bytes = status->resident_bytes,
                            .virtual_bytes = status->virtual_bytes},
                  .start_time = BootTime() + seconds(status->start_ticks),
                  .reaped_cpu_seconds = seconds(status->reaped_cpu_ticks)};
  }
  return tasks;
}

void CountDescriptors(Task& task) {
  task.usage.open_descriptors = ListIds(ProcPath(task.process.pid) + "/fd").size();
  task.usage.descriptor_limit = DescriptorLimitOf(task.process.pid);
}

}  // namespace

void UsageMeter::Follow(Writers writers, bool at_once) {
  std::unique_lock lock(mutex_);
  writers_ = std::move(writers);
  if (at_once) {
    lock.unlock();
    Measure();
    return;
  }
  wake_.notify_all();
  if (thread_.joinable()) return;
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  ::pthread_setname_np(thread_.native_handle(), "usage");
}

void UsageMeter::Resume(CpuAccounts accounts) {
  const std::lock_guard measuring(measuring_);
  ledger_ = UsageLedger(std::move(accounts));
}

CpuAccounts UsageMeter::accounts() const {
  const std::lock_guard measuring(measuring_);
  return ledger_.accounts();
}

void UsageMeter::OnMeasured(std::function<void()> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

void UsageMeter::Want(Clock::time_point now) {
  using namespace std::chrono_literals;
  std::unique_lock lock(mutex_);
  if (!writers_) return;
  if (now >= wanted_until_) {
    lock.unlock();
    Measure(now - 1s);
    lock.lock();
    wake_.notify_all();
  }
  wanted_until_ = now + 5min;
}

std::shared_ptr<const UsageByRank> UsageMeter::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

void UsageMeter::Measure(Clock::time_point since) {
  const std::lock_guard measuring(measuring_);
  std::unique_lock lock(mutex_);
  if (latest_ && measured_ >= since) return;
  measured_ = Clock::now();
  const Writers writers = writers_.value_or(Writers());
  lock.unlock();
  UsageByRank usage = ledger_.Update(writers, ReadTasks(), CountDescriptors);
  lock.lock();
  for (auto& [rank, group] : usage) group.measured = measured_;
  latest_ = std::make_shared<const UsageByRank>(std::move(usage));
  if (listener_) listener_();
}

void UsageMeter::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return writers_.has_value(); }) && !stop.stop_requested()) {
    const std::optional<Writers> measured = writers_;
    lock.unlock();
    const Clock::duration before = ThreadCpuTime();
    Measure();
    const auto pause = std::max<Clock::duration>(std::chrono::seconds(1), 100 * (ThreadCpuTime() - before));
    lock.lock();
    wake_.wait_for(lock, stop, pause, [] { return false; });
    wake_.wait_for(lock, stop, 39 * pause, [&] { return Clock::now() < wanted_until_ || writers_ != measured; });
  }
}

}  // namespace multiproc::process
