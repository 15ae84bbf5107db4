#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

/// Whether a rank is really serving. docs/health.md has the rules.
namespace multiproc::health {

/// From the most urgent to the least.
enum class Health : std::uint8_t { kStalled, kDown, kStarting, kUnknown, kBusy, kIdle, kAlive };

inline constexpr std::array kEveryHealth = {Health::kStalled, Health::kDown, Health::kStarting, Health::kUnknown,
                                            Health::kBusy,    Health::kIdle, Health::kAlive};

/// Whether a probe should fail.
constexpr bool Fails(Health health) { return health < Health::kUnknown; }

std::string_view ToString(Health health);

struct Verdict {
  Health health = Health::kUnknown;
  std::string reason;
};

}  // namespace multiproc::health
