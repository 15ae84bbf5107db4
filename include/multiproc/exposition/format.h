#pragma once

#include <cstdint>
#include <string>
#include <string_view>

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

}  // namespace multiproc::exposition
