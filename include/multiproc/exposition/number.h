#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace multiproc::exposition {

inline constexpr std::size_t kMaxNumberLength = 32;

/// Spells `value` as Python's `repr` does, but with `+Inf`, `-Inf` and `NaN`. Returns the end.
/// `out` must have room for `kMaxNumberLength`.
char* WriteValue(char* out, double value);
std::string FormatValue(double value);

/// Reads a value as any client spells it.
std::optional<double> ParseValue(std::string_view text);

/// Spells a bucket's `le` as the newest Python client does. The spelling is part of a series' identity.
std::string FormatBound(double bound);

}  // namespace multiproc::exposition
