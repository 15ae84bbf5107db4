#pragma once

#include <atomic>
#include <cstdint>

namespace multiproc {

/// A number above 0 that no earlier call gave. What is derived from a thing keeps its serial, to see if it has changed.
inline std::uint64_t NextSerial() {
  static std::atomic<std::uint64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace multiproc
