#include "multiproc/health/health.h"

namespace multiproc::health {

std::string_view ToString(Health health) {
  constexpr std::array<std::string_view, kEveryHealth.size()> kNames = {"stalled", "down", "starting", "unknown",
                                                                        "busy",    "idle", "alive"};
  return kNames.at(static_cast<std::size_t>(health));
}

}  // namespace multiproc::health
