#include "view_reader.h"

#include <cmath>
#include <set>

#include <fmt/core.h>

#include "health_reader.h"
#include "layout_reader.h"
#include "multiproc/base/text.h"

namespace multiproc::config {
namespace {

using query::LabelSource;

constexpr std::size_t kMostViews = 16;
constexpr std::size_t kMostMetrics = 64;
constexpr std::size_t kMostLabels = 32;

query::Expression ReadViewExpression(const Node& node) {
  query::Expression expression = ReadExpression(node);
  if (expression.ReadsTimes()) node.Refuse("timestamp() is only for signals");
  return expression;
}

LabelSource ReadLabelSource(const Node& node) {
  if (!node.is_map()) return {.text = node.Text()};
  node.Keys({"label_of", "value_of", "default", "service_only"});
  const bool by_label = static_cast<bool>(node["label_of"]);
  if (by_label == static_cast<bool>(node["value_of"])) node.Refuse("give one of label_of and value_of");
  return {.kind = by_label ? LabelSource::LabelOrigin::kLabelOf : LabelSource::LabelOrigin::kValueOf,
          .text = node["default"] ? node["default"].Text() : "",
          .expression = ReadViewExpression(node[by_label ? "label_of" : "value_of"]),
          .service_only = node["service_only"] && node["service_only"].Flag()};
}

void ReadLabelSources(const Node& node, query::LabelSources& sources) {
  for (const auto& [name, value] : node.Pairs()) {
    CheckLabelName(name, value);
    sources.erase(name);
    if (!value.is_blank()) sources.emplace(name, ReadLabelSource(value));
    if (sources.size() > kMostLabels) value.Refuse(fmt::format("there may be {} labels at most", kMostLabels));
  }
}

query::Output ReadOutput(const std::string& name, const Node& node) {
  const Node formula = node.is_map() ? node.Keys({"expr", "type", "help", "default", "labels"})["expr"] : node;
  query::Output output{.expression = ReadViewExpression(formula), .help = std::string(Trim(formula.Text()))};
  if (!node.is_map()) return output;
  if (const Node help = node["help"]) output.help = help.Text();
  if (const Node type = node["type"])
    output.type = type.OneOf({"gauge", "counter"}) == 0 ? Type::kGauge : Type::kCounter;
  if (output.type == Type::kCounter && !name.ends_with("_total"))
    node["type"].Refuse("a counter's name ends in _total");
  if (const Node fallback = node["default"]) {
    output.fallback = ParseNumber<double>(fallback.Text());
    if (!output.fallback || !std::isfinite(*output.fallback)) fallback.Refuse("expected a number");
  }
  ReadLabelSources(node["labels"], output.labels);
  return output;
}

void ReadOutputs(const Node& node, query::ViewDefinition& view) {
  for (const auto& [name, value] : node.Pairs()) {
    if (!IsLegacyName(name, NameKind::kMetric))
      value.Refuse(Quoted(name) + " is not a metric's name; use letters, digits, _ and :, and start with a letter");
    view.metrics.erase(name);
    if (!value.is_blank()) view.metrics.emplace(name, ReadOutput(name, value));
    if (view.metrics.size() > kMostMetrics)
      value.Refuse(fmt::format("a view may have {} metrics at most", kMostMetrics));
  }
  std::set<std::string> taken;
  for (const auto& [name, output] : view.metrics) {
    for (const std::string& claimed : ClaimedNames(name, output.type)) {
      if (!taken.insert(claimed).second) node.Refuse("two of its metrics would both take the name " + claimed);
    }
  }
}

void ReadPort(const std::string& name, const Node& node, Config& config) {
  if (const Node listen = node["listen"]) {
    const http::Address address = ReadAddress(listen);
    const bool taken =
        std::ranges::count(config.listen, address) > 0 ||
        std::ranges::any_of(config.rank_listen, [&](const auto& rank) { return rank.second == address; }) ||
        std::ranges::any_of(config.view_ports,
                            [&](const auto& view) { return view.first != name && view.second.address == address; });
    if (taken && address.port != 0) listen.Refuse(ToString(address) + " is already taken");
    config.view_ports[name].address = address;
  }
  if (const Node insecure = node["listen_insecure"]) {
    if (!config.view_ports.contains(name)) insecure.Refuse("it needs listen");
    config.view_ports[name].insecure = insecure.Flag();
  }
}

}  // namespace

void ReadViews(const Node& node, Config& config) {
  for (const auto& [name, value] : node.Pairs()) {
    if (GlobMatches("*[!A-Za-z0-9_-]*", name) || name.empty() || name == "ranks" || name == "combined")
      value.Refuse(Quoted(name) + " cannot name a view; use letters, digits, _ and -, and neither ranks nor combined");
    if (value.is_blank()) {
      config.views.erase(name);
      config.view_ports.erase(name);
      continue;
    }
    value.Keys({"metrics", "labels", "listen", "listen_insecure"});
    query::ViewDefinition& view = config.views[name];
    if (config.views.size() > kMostViews) value.Refuse(fmt::format("there may be {} views at most", kMostViews));
    ReadOutputs(value["metrics"], view);
    ReadLabelSources(value["labels"], view.labels);
    ReadPort(name, value, config);
  }
}

}  // namespace multiproc::config
