#include "health_reader.h"

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc::config {

query::Expression ReadExpression(const Node& node) {
  if (node.is_map() || node.is_list()) node.Refuse("expected an expression; put it in quotes");
  auto expression = query::Expression::Parse(node.Text());
  if (!expression) node.Refuse(expression.error().message);
  return std::move(*expression);
}

void ReadSignals(const Node& node, health::SignalExpressions& signals) {
  constexpr std::size_t kMostSignals = 32;
  for (const auto& [name, value] : node.Pairs()) {
    if (!IsLegacyName(name, NameKind::kLabel))
      value.Refuse(Quoted(name) + " is not a signal's name; use letters, digits and _, and start with a letter");
    signals.erase(name);
    if (!value.is_blank()) signals.emplace(name, ReadExpression(value));
    if (signals.size() > kMostSignals) value.Refuse(fmt::format("there may be {} signals at most", kMostSignals));
  }
}

void ReadHealth(const Node& node, health::Settings& settings) {
  node.Keys({"stall_after", "gate_rank_ports"});
  if (const Node value = node["stall_after"]) settings.stall_after = value.Duration();
  if (const Node value = node["gate_rank_ports"]) settings.gate_rank_ports = value.Flag();
}

}  // namespace multiproc::config
