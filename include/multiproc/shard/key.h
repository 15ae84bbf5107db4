#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "multiproc/base/labels.h"
#include "multiproc/base/result.h"
#include "multiproc/shard/name.h"

namespace multiproc::shard {

/// An entry's key, decoded. All of its text is valid UTF-8.
struct ParsedKey {
  std::string metric;
  Part part = Part::kValue;
  double bound = 0;                 ///< A bucket's `le`.
  Labels labels;                    ///< Without a bucket's `le`.
  std::optional<std::string> help;  ///< Clients before 0.16 store none.
};

/// Parses `[metric, sample, {labels}, help]`, and checks that a shard of `type` can hold that sample.
Result<ParsedKey> ParseKey(std::string_view json, Type type);
/// A text that `ParseKey` reads as `key`.
std::string FormatKey(const ParsedKey& key, Type type);

}  // namespace multiproc::shard
