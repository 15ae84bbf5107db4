#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "multiproc/base/buffer.h"
#include "multiproc/base/labels.h"
#include "multiproc/base/result.h"

namespace multiproc::exposition {

enum class Syntax : std::uint8_t { kText004, kText100, kOpenMetrics };

/// What becomes of names outside Prometheus's legacy character set.
enum class Escaping : std::uint8_t { kUnderscores, kAllowUtf8, kDots, kValues };

struct Format {
  Syntax syntax = Syntax::kText004;
  Escaping escaping = Escaping::kUnderscores;

  auto operator<=>(const Format&) const = default;
};

struct Preference {
  Format best;
  Format text;  ///< For when `best` is OpenMetrics and the data is not valid in it.

  auto operator<=>(const Preference&) const = default;
};

/// Reads an Accept header. Text 0.0.4 is the answer to one that names nothing we have.
Preference Negotiate(std::string_view accept);
bool AcceptsGzip(std::string_view accept_encoding);

std::string ContentType(Format format);

/// At the fastest level: exposition is so repetitive that higher ones gain little.
Buffer Gzip(std::string_view bytes);

inline constexpr std::size_t kMaxNumberLength = 32;

/// Spells `value` as Python's `repr` does, but with `+Inf`, `-Inf` and `NaN`. Returns the end.
/// `out` must have room for `kMaxNumberLength`.
char* WriteValue(char* out, double value);
std::string FormatValue(double value);

/// Reads a value as any client spells it.
std::optional<double> ParseValue(std::string_view text);

/// Spells a bucket's `le` as the newest Python client does. The spelling is part of a series' identity.
std::string FormatBound(double bound);

struct Sample {
  std::string name;
  Labels labels;
  double value = 0;
};

/// Reads a scrape in the text format or in OpenMetrics, and stops at the first error, its own or `visit`'s.
/// Comments, timestamps and exemplars are passed over. Unlike Prometheus it takes a series twice, as some servers
/// send one.
Status ParseSamples(std::string_view text, const std::function<Status(Sample)>& visit);

/// Whether the scrape ends as only OpenMetrics does.
bool IsOpenMetrics(std::string_view text);

}  // namespace multiproc::exposition
