#pragma once

#include "multiproc/config/config.h"
#include "node.h"

namespace multiproc::config {

/// Sets the profile that the command line or the file names, and the file's keys that go over it.
void ReadProfile(const Sources& sources, const Node& top, Config& config);

}  // namespace multiproc::config
