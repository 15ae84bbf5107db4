#include <cmath>
#include <set>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "readers.h"

namespace multiproc::config {
namespace {

using query::LabelSource;

constexpr std::size_t kMostViews = 16;
constexpr std::size_t kMostMetrics = 64;
constexpr std::size_t kMostLabels = 32;

query::Expression ReadExpression(const Node& node) {
  if (node.is_map() || node.is_list()) node.Refuse("expected an expression; put it in quotes");
  auto expression = query::Expression::Parse(node.Text());
  if (!expression) node.Refuse(expression.error().message);
  return std::move(*expression);
}

query::Expression ReadViewExpression(const Node& node) {
  query::Expression expression = ReadExpression(node);
  if (expression.ReadsTimes()) node.Refuse("timestamp() is only for signals");
  return expression;
}

LabelSource ReadLabelSource(const Node& node) {
  if (!node.is_map()) return {.text = node.Text()};
  LabelSource source;
  int expressions = 0;
  const auto read_as = [&](LabelSource::LabelOrigin kind) {
    return [&, kind](const Node& value) {
      ++expressions;
      source.kind = kind;
      source.expression = ReadViewExpression(value);
    };
  };
  node.ReadKeys({{"label_of", read_as(LabelSource::LabelOrigin::kLabelOf)},
                 {"value_of", read_as(LabelSource::LabelOrigin::kValueOf)},
                 {"default", &source.text},
                 {"service_only", &source.service_only}});
  if (expressions != 1) node.Refuse("give one of label_of and value_of");
  return source;
}

void ReadLabelSources(const Node& node, query::LabelSources& sources) {
  for (const auto& [name, value] : node.Pairs()) {
    CheckLabelName(name, value);
    sources.erase(name);
    if (!value.is_blank()) sources.emplace(name, ReadLabelSource(value));
    if (sources.size() > kMostLabels) value.Refuse(fmt::format("there may be {} labels at most", kMostLabels));
  }
}

double ReadFinite(const Node& node) {
  const std::optional<double> number = ParseNumber<double>(node.Text());
  if (!number || !std::isfinite(*number)) node.Refuse("expected a number");
  return *number;
}

void CheckMetricName(const std::string& name, const Node& value) {
  if (!IsLegacyName(name, NameKind::kMetric))
    value.Refuse(Quoted(name) + " is not a metric's name; use letters, digits, _ and :, and start with a letter");
}

query::Output ReadOutput(const std::string& name, const Node& node) {
  query::Output output;
  const auto read_formula = [&](const Node& formula) {
    output.expression = ReadViewExpression(formula);
    output.help = Trim(formula.Text());
  };
  const auto read_type = [&](const Node& type) {
    output.type = type.OneOf({"gauge", "counter"}) == 0 ? Type::kGauge : Type::kCounter;
    if (output.type == Type::kCounter && !name.ends_with(kTotal)) type.Refuse("a counter's name ends in _total");
  };
  const auto read_count = [&](const Node& count) {
    if (output.type == Type::kCounter) count.Refuse("it makes a histogram, so give no type");
    output.type = Type::kHistogram;
    output.count = ReadViewExpression(count);
  };
  if (!node.is_map()) {
    read_formula(node);
    return output;
  }
  node.ReadKeys({{"expr", read_formula, KnownKey::kAlways},
                 {"type", read_type},
                 {"count", read_count},
                 {"help", &output.help},
                 {"default", [&](const Node& fallback) { output.fallback = ReadFinite(fallback); }},
                 {"labels", [&](const Node& labels) { ReadLabelSources(labels, output.labels); }}});
  return output;
}

void ReadOutputs(const Node& node, query::ViewDefinition& view) {
  for (const auto& [name, value] : node.Pairs()) {
    CheckMetricName(name, value);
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

void ReadWhenDown(const Node& node, query::ViewDefinition& view) {
  for (const auto& [name, value] : node.Pairs()) {
    CheckMetricName(name, value);
    view.when_down.erase(name);
    if (!value.is_blank()) view.when_down.emplace(name, ReadFinite(value));
    if (view.when_down.size() > kMostMetrics) value.Refuse(fmt::format("there may be {} at most", kMostMetrics));
  }
}

void ReadView(const std::string& name, const Node& node, Config& config) {
  query::ViewDefinition& view = config.views[name];
  if (config.views.size() > kMostViews) node.Refuse(fmt::format("there may be {} views at most", kMostViews));
  const auto read_listen = [&](const Node& listen) {
    const http::Address address = ReadAddress(listen);
    const bool taken =
        std::ranges::count(config.listen, address) > 0 ||
        std::ranges::any_of(config.rank_listen, [&](const auto& rank) { return rank.second == address; }) ||
        std::ranges::any_of(config.view_ports,
                            [&](const auto& port) { return port.first != name && port.second.address == address; });
    if (taken && address.port != 0) listen.Refuse(ToString(address) + " is already taken");
    config.view_ports[name].address = address;
  };
  const auto read_insecure = [&](const Node& insecure) {
    if (!config.view_ports.contains(name)) insecure.Refuse("it needs listen");
    config.view_ports[name].insecure = insecure.Flag();
  };
  node.ReadKeys({{"metrics", [&](const Node& metrics) { ReadOutputs(metrics, view); }},
                 {"labels", [&](const Node& labels) { ReadLabelSources(labels, view.labels); }},
                 {"when_down", [&](const Node& values) { ReadWhenDown(values, view); }},
                 {"listen", read_listen},
                 {"listen_insecure", read_insecure}});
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
    ReadView(name, value, config);
  }
}

void ReadLatency(const Node& node, health::LatencySettings& latency) {
  std::vector<KnownKey> keys = {
      {"first_token", [&](const Node& value) { latency.first_token = ReadExpression(value); }},
      {"requests", [&](const Node& value) { latency.requests = ReadExpression(value); }}};
  for (std::size_t i = 0; i < health::kQuotientKeys.size(); ++i) {
    keys.emplace_back(health::kQuotientKeys.at(i), [&latency, i](const Node& formula) {
      Node of;
      Node mean_of;
      Node per;
      formula.ReadKeys({{"of", &of}, {"mean_of", &mean_of}, {"per", &per}});
      if (!per || !of == !mean_of) formula.Refuse("give per, and either of or mean_of");
      latency.quotients.at(i) = {ReadExpression(of ? of : mean_of), ReadExpression(per), !of};
    });
  }
  node.ReadKeys(keys);
}

void ReadSignals(const Node& node, Config& config) {
  constexpr std::size_t kMostSignals = 32;
  auto& signals = config.health.signals;
  for (const auto& [name, value] : node.Pairs()) {
    if (!IsLegacyName(name, NameKind::kLabel))
      value.Refuse(Quoted(name) + " is not a signal's name; use letters, digits and _, and start with a letter");
    signals.erase(name);
    if (!value.is_blank()) signals.emplace(name, ReadExpression(value));
    if (signals.size() > kMostSignals) value.Refuse(fmt::format("there may be {} signals at most", kMostSignals));
  }
}

}  // namespace multiproc::config
