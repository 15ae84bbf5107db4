#pragma once

#include <map>
#include <string>
#include <string_view>

namespace multiproc::testing {

/// Labels by name, with the sample's name as `__name__`. Empty ones are left out, as Prometheus does.
using Series = std::map<std::string, std::string>;

/// Reads any of the text formats. Throws on a line that is not valid, and on a series or family seen twice.
std::map<Series, double> ParseExposition(std::string_view text);

}  // namespace multiproc::testing
