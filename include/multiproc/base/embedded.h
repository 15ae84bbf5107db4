#pragma once

#include <string_view>

namespace multiproc {

std::string_view Version();

/// A file compiled into the program, by its base name. Empty if there is none.
std::string_view Embedded(std::string_view name);

}  // namespace multiproc
