#pragma once

#include "multiproc/config/config.h"
#include "node.h"

namespace multiproc::config {

/// Adds to the views that `config` has, and changes them name by name. An empty value removes what it names.
void ReadViews(const Node& node, Config& config);

}  // namespace multiproc::config
