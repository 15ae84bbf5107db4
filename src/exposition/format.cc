#include "multiproc/exposition/format.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <new>
#include <vector>

#include <libdeflate.h>

#include "multiproc/base/text.h"

namespace multiproc::exposition {
namespace {

constexpr std::array<std::string_view, 4> kEscapings = {"underscores", "allow-utf-8", "dots", "values"};

/// One item of an Accept or Accept-Encoding header.
struct Offer {
  std::string type;
  std::string version;
  std::string escaping;
  double quality = 1;
};

std::vector<Offer> ParseOffers(std::string_view header) {
  std::vector<Offer> offers;
  if (header.empty()) return offers;
  const std::string lowercase = Lowercase(header);
  for (const std::string_view item : Split(lowercase, ',')) {
    const std::vector<std::string_view> parts = Split(item, ';');
    Offer& offer = offers.emplace_back(Offer{.type = std::string(Trim(parts.front()))});
    for (const std::string_view parameter : parts) {
      const std::size_t equals = parameter.find('=');
      if (equals == std::string_view::npos) continue;
      const std::string_view name = Trim(parameter.substr(0, equals));
      std::string_view value = Trim(parameter.substr(equals + 1));
      if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"'))
        value = value.substr(1, value.size() - 2);
      if (name == "version") offer.version = value;
      if (name == "escaping") offer.escaping = value;
      if (name == "q") offer.quality = ParseNumber<double>(value).value_or(0);
    }
  }
  return offers;
}

std::optional<Format> FormatOf(const Offer& offer) {
  Format format;
  if (offer.type == "application/openmetrics-text" && (offer.version.empty() || offer.version == "1.0.0")) {
    format.syntax = Syntax::kOpenMetrics;
  } else if (offer.type == "text/plain" && offer.version == "1.0.0") {
    format.syntax = Syntax::kText100;
  } else if (offer.type != "*/*" && offer.type != "text/*" &&
             (offer.type != "text/plain" || (!offer.version.empty() && offer.version != "0.0.4"))) {
    return std::nullopt;
  }
  const auto* escaping = std::ranges::find(kEscapings, offer.escaping);
  if (escaping != kEscapings.end()) format.escaping = static_cast<Escaping>(escaping - kEscapings.begin());
  // 0.0.4 has no quoted names.
  if (format.syntax == Syntax::kText004 && format.escaping == Escaping::kAllowUtf8)
    format.escaping = Escaping::kUnderscores;
  return format;
}

/// Python's `repr` uses an exponent outside this range.
constexpr double kSmallestFixed = 1e-4;
constexpr double kLargestFixed = 1e16;

char* Append(char* out, std::string_view text) { return std::ranges::copy(text, out).out; }

}  // namespace

Preference Negotiate(std::string_view accept) {
  Preference preference;
  double best = 0;
  double best_text = 0;
  for (const Offer& offer : ParseOffers(accept)) {
    const auto format = FormatOf(offer);
    if (!format) continue;
    // At equal quality the first wins, but a named type beats a wildcard.
    const double quality = offer.type.ends_with('*') ? offer.quality * 0.9999 : offer.quality;
    if (quality > best) {
      best = quality;
      preference.best = *format;
    }
    if (quality > best_text && format->syntax != Syntax::kOpenMetrics) {
      best_text = quality;
      preference.text = *format;
    }
  }
  return preference;
}

bool AcceptsGzip(std::string_view accept_encoding) {
  bool by_wildcard = false;
  for (const Offer& offer : ParseOffers(accept_encoding)) {
    if (offer.type == "gzip" || offer.type == "x-gzip") return offer.quality > 0;
    if (offer.type == "*") by_wildcard = offer.quality > 0;
  }
  return by_wildcard;
}

std::string ContentType(Format format) {
  std::string type = format.syntax == Syntax::kOpenMetrics ? "application/openmetrics-text" : "text/plain";
  type += format.syntax == Syntax::kText004 ? "; version=0.0.4; charset=utf-8" : "; version=1.0.0; charset=utf-8";
  if (format != Format{}) type.append("; escaping=").append(kEscapings[static_cast<std::size_t>(format.escaping)]);
  return type;
}

Buffer Gzip(std::string_view bytes) {
  thread_local const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  const std::size_t capacity = libdeflate_gzip_compress_bound(compressor.get(), bytes.size());
  Buffer buffer(capacity);
  buffer.EndAt(buffer.data() +
               libdeflate_gzip_compress(compressor.get(), bytes.data(), bytes.size(), buffer.data(), capacity));
  // The room for the worst case would stay taken for as long as the client reads.
  return Buffer::Copy(buffer.view());
}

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
