#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace multiproc::shard {

enum class Type : std::uint8_t { kCounter, kGauge, kSummary, kHistogram };

enum class Fold : std::uint8_t { kAll, kMin, kMax, kSum, kMostRecent };

/// One of the ten multiprocess modes of a gauge.
struct Mode {
  Fold fold = Fold::kSum;
  bool live = false;

  auto operator<=>(const Mode&) const = default;
};

/// All that a shard's file name says. None of it is stored anywhere else.
struct Name {
  Type type = Type::kCounter;
  Mode mode;       ///< For gauges.
  std::string id;  ///< Usually a pid, but any text, or none.

  bool operator==(const Name&) const = default;
};

/// Nothing if `file_name` is not that of a shard.
std::optional<Name> ParseName(std::string_view file_name);
std::string FormatName(const Name& name);

std::optional<Mode> ParseMode(std::string_view text);
std::string ToString(Mode mode);
std::string_view ToString(Type type);

}  // namespace multiproc::shard
