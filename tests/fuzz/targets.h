#pragma once

#include <map>
#include <string>
#include <string_view>

namespace multiproc::testing {

/// Throws if the input breaks a promise.
using FuzzTarget = void (*)(std::string_view input);

/// In `input`, the text between the first two `^` stands for that many copies, each with its number in place of `#`.
/// It lets a short input reach the sizes at which a cost that is not in proportion shows.
std::string Expand(std::string_view input, int copies);
/// Throws too if the target takes memory out of proportion to the input.
void RunWithinMemory(FuzzTarget target, std::string_view input);

/// By the name of their folder under corpus/.
const std::map<std::string, FuzzTarget>& FuzzTargets();

}  // namespace multiproc::testing
