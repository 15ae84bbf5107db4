#pragma once

#include "multiproc/merge/rules.h"
#include "node.h"

namespace multiproc::config {

std::vector<merge::Rule> ReadRules(const Node& list);

}  // namespace multiproc::config
