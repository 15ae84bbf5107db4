#pragma once

#include <array>
#include <string_view>

namespace multiproc::merge {

/// The servers that have a profile in config/profiles. The names of each one's metrics start with its own, and a colon.
inline constexpr std::array<std::string_view, 3> kServers = {"fastdeploy", "vllm", "sglang"};

}  // namespace multiproc::merge
