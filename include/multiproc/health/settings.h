#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "multiproc/query/expression.h"

namespace multiproc::health {

using SignalExpressions = std::map<std::string, query::Expression, std::less<>>;

struct Settings {
  SignalExpressions signals;                       ///< The configuration's, over the profile's.
  std::set<std::string, std::less<>> own_signals;  ///< The configuration's, whose names of metrics may be misspelt.
  std::chrono::milliseconds stall_after = std::chrono::minutes(2);
  bool gate_rank_ports = true;
};

}  // namespace multiproc::health
