#pragma once

#include <map>
#include <string>
#include <string_view>

namespace multiproc::testing {

/// Throws if the input breaks a promise.
using FuzzTarget = void (*)(std::string_view input);

/// By the name of their folder under corpus/.
const std::map<std::string, FuzzTarget>& FuzzTargets();

}  // namespace multiproc::testing
