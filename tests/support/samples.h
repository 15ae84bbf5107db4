#pragma once

#include <map>
#include <sstream>
#include <string>
#include <string_view>

#include "multiproc/exposition/encoder.h"

namespace multiproc::testing {

/// Values by `name{label="value"}`.
using Samples = std::map<std::string, double>;

inline Samples SamplesOf(std::string_view exposition) {
  Samples samples;
  std::istringstream lines{std::string(exposition)};
  for (std::string line; std::getline(lines, line);) {
    const std::size_t space = line.rfind(' ');
    if (!line.starts_with('#')) samples[line.substr(0, space)] = std::stod(line.substr(space + 1));
  }
  return samples;
}

inline Samples SamplesOf(Tables tables) { return SamplesOf(exposition::Encoder({}).Encode(tables).view()); }

}  // namespace multiproc::testing
