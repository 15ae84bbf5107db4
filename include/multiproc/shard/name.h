#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "multiproc/base/metric.h"

namespace multiproc::shard {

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

}  // namespace multiproc::shard
