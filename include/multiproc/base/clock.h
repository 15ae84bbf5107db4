#pragma once

#include <chrono>
#include <cstdint>

namespace multiproc {

using Clock = std::chrono::steady_clock;

/// Nanoseconds since the Unix epoch: the scale of file times.
inline std::int64_t WallNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

inline double WallSeconds() { return static_cast<double>(WallNanoseconds()) / 1e9; }

inline double Seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace multiproc
