#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "multiproc/base/labels.h"
#include "multiproc/base/result.h"
#include "multiproc/shard/name.h"

namespace multiproc::shard {

/// Which of a label set's samples an entry holds, in the order of exposition.
enum class Part : std::uint8_t { kValue, kBucket, kCount, kSum };

/// An entry's key, decoded. All of its text is valid UTF-8.
struct Key {
  std::string metric;
  Part part = Part::kValue;
  double bound = 0;                 ///< A bucket's `le`.
  Labels labels;                    ///< Without a bucket's `le`.
  std::optional<std::string> help;  ///< Clients before 0.16 store none.
};

/// Parses `[metric, sample, {labels}, help]`, and checks that a shard of `type` can hold that sample.
Result<Key> ParseKey(std::string_view json, Type type);

/// The name on the text format's TYPE line: a counter gains `_total`.
std::string ExposedName(std::string_view metric, Type type);
/// What `part` adds to the exposed name.
std::string_view Suffix(Part part);

}  // namespace multiproc::shard
