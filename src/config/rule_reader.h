#pragma once

#include "multiproc/rules/rules.h"
#include "node.h"

namespace multiproc::config {

std::vector<rules::Rule> ReadRules(const Node& list);

}  // namespace multiproc::config
