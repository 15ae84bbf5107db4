#pragma once

#include "multiproc/config/config.h"
#include "node.h"

namespace multiproc::config {

/// Reads the `layout` section. `config.listen` must be final, as rank ports may not clash with it.
void ReadLayout(const Node& node, Config& config);

http::Address ReadAddress(const Node& node);
/// Refuses a name that Prometheus does not allow, or that the exposition needs for itself.
void CheckLabelName(const std::string& name, const Node& node);

}  // namespace multiproc::config
