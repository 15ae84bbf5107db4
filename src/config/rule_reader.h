#pragma once

#include <string>
#include <vector>

#include "multiproc/health/settings.h"
#include "multiproc/rules/rules.h"
#include "node.h"

namespace multiproc::config {

std::vector<rules::Rule> ReadRules(const Node& list);

/// Whether `profile` is `none` or compiled in, as opposed to a path.
bool IsBuiltInProfile(const std::string& profile);
/// Adds the profile after the rules that are there.
void AddProfile(const std::string& profile, rules::RuleSet& rules, health::SignalExpressions& signals);

}  // namespace multiproc::config
