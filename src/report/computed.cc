#include "computed.h"

#include <fmt/format.h>

namespace multiproc::report {
namespace {

std::string SourceInView(const std::string& name, const query::ViewDefinition& view, const std::string& metric) {
  const auto found = view.metrics.find(metric);
  if (found == view.metrics.end()) return fmt::format("The view {} gives it under when_down.", name);
  const query::Output& output = found->second;
  return fmt::format("The view {} computes {} as: {}", name, output.type == Type::kHistogram ? "its sum" : "it",
                     output.expression.text());
}

}  // namespace

void ForEachComputed(service::Service& service, service::Views& views, const OwnTables& own,
                     const std::function<void(const ComputedFamily&)>& visit) {
  using enum merge::Selector::Kind;
  const service::Reading reading = service.Read({.families = store::Families::kNamed});
  std::vector<std::pair<merge::Selector, std::string>> scopes = {{{kCombined}, ""}};
  for (const auto& [rank, health] : reading.health) {
    if (rank) scopes.emplace_back(merge::Selector{kSingle, rank}, fmt::format("/rank/{}", *rank));
  }

  const auto visit_usage = [&](merge::Selector::Kind kind, const char* route) {
    for (const Table& table : views.Usage(reading, {kind}))
      visit({table, route, "It is measured in /proc, over the application's processes.", true});
  };
  if (scopes.size() > 1) {
    visit_usage(kRanks, "/metrics/ranks");
    visit_usage(kCombined, "/metrics/combined");
  } else {
    visit_usage(kRanks, "/metrics");
  }
  for (const auto& [name, view] : reading.config->views) {
    for (const auto& [selector, suffix] : scopes) {
      const Result<Tables> tables = views.ScrapeNamed(reading, name, selector);
      for (const Table& table : tables ? *tables : Tables())
        visit({table, fmt::format("/metrics/view/{}{}", name, suffix), SourceInView(name, view, table.layout->name)});
    }
  }
  if (!own) return;
  for (const Table& table : own(reading)) visit({table, "/-/metrics", "It is one of the exporter's own metrics."});
}

}  // namespace multiproc::report
