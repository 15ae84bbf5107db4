#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace multiproc {

using Clock = std::chrono::steady_clock;

/// Nanoseconds since the Unix epoch: the scale of file times.
inline std::int64_t WallNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

inline double WallSeconds() { return static_cast<double>(WallNanoseconds()) / 1e9; }

/// What a thread has used of the CPU. Unlike the clock, it leaves out waits for locks and disks.
inline Clock::duration ThreadCpuTime(clockid_t thread = CLOCK_THREAD_CPUTIME_ID) {
  timespec used{};
  ::clock_gettime(thread, &used);
  return std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
}

inline double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

inline double WallSecondsAt(Clock::time_point time) { return WallSeconds() - Seconds(Clock::now() - time); }

/// A number above 0 that no earlier call gave. What is derived from a thing keeps its serial, to see if it has changed.
inline std::uint64_t NextSerial() {
  static std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace multiproc
