#pragma once

#include "multiproc/health/settings.h"
#include "node.h"

namespace multiproc::config {

query::Expression ReadExpression(const Node& node);
/// Each replaces any of its name, and a blank one removes it.
void ReadSignals(const Node& node, health::SignalExpressions& signals);
void ReadHealth(const Node& node, health::Settings& settings);

}  // namespace multiproc::config
