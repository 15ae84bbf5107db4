#include "multiproc/exposition/number.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "multiproc/base/text.h"

namespace multiproc::exposition {
namespace {

/// Python's `repr` uses an exponent outside this range.
constexpr double kSmallestFixed = 1e-4;
constexpr double kLargestFixed = 1e16;

char* Append(char* out, std::string_view text) { return std::ranges::copy(text, out).out; }

}  // namespace

char* WriteValue(char* out, double value) {
  char* const limit = out + kMaxNumberLength;
  // Nearly every value is a count.
  if (!std::signbit(value) && value < 1e15) {
    const auto whole = static_cast<std::int64_t>(value);
    if (static_cast<double>(whole) == value) {
      out = std::to_chars(out, limit, static_cast<std::uint64_t>(whole)).ptr;
      *out++ = '.';
      *out++ = '0';
      return out;
    }
  }
  if (std::isnan(value)) return Append(out, "NaN");
  if (std::isinf(value)) return Append(out, value > 0 ? "+Inf" : "-Inf");
  const double size = std::abs(value);
  if (size >= kLargestFixed || (size < kSmallestFixed && size > 0)) {
    return std::to_chars(out, limit, value, std::chars_format::scientific).ptr;
  }
  out = std::to_chars(out, limit, value, std::chars_format::fixed).ptr;
  return std::trunc(value) == value ? Append(out, ".0") : out;
}

std::string FormatValue(double value) {
  std::array<char, kMaxNumberLength> text;
  return {text.data(), WriteValue(text.data(), value)};
}

std::optional<double> ParseValue(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  const auto value = ParseNumber<double>(text);
  return value && std::isnan(*value) ? NAN : value;  // A NaN may be written with a payload.
}

std::string FormatBound(double bound) {
  if (bound < 1e6 || std::isinf(bound)) return FormatValue(bound);
  std::array<char, kMaxNumberLength> text;
  return {text.data(), std::to_chars(text.begin(), text.end(), bound, std::chars_format::scientific).ptr};
}

}  // namespace multiproc::exposition
