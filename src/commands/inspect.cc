#include <algorithm>

#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"
#include "multiproc/commands/commands.h"
#include "multiproc/exposition/encoder.h"
#include "multiproc/report/comparison.h"
#include "multiproc/report/explain.h"
#include "multiproc/report/render.h"
#include "multiproc/report/status.h"

namespace multiproc::commands {
namespace {

using config::ExitStatus;

/// What `--rank` or `--view` asks for.
std::optional<merge::Selector> ChosenView(const config::Invocation& invocation) {
  if (invocation.rank) return merge::Selector{merge::Selector::Kind::kSingle, invocation.rank};
  if (invocation.view) return service::SelectorOf(*invocation.view);
  return std::nullopt;
}

/// `command` must print nothing until it has all that it needs.
ExitStatus RunWithinMemory(const config::Config& config,
                           const std::function<ExitStatus(service::Service&, service::Views&)>& command) {
  service::Service service(config);
  ExitStatus status = config::kFailure;
  const Status ran = service.memory().Run([&] {
    service::Views views;
    status = command(service, views);
  });
  return ran ? status : Fail(config::kFailure, ran.error().message);
}

}  // namespace

ExitStatus Dump(const config::Invocation& invocation, const config::Config& config) {
  if (invocation.named_view && !config.views.contains(*invocation.named_view))
    return Fail(config::kBadUsage,
                "--view: " + Quoted(*invocation.named_view) + " is not ranks, combined or a name under views");
  return RunWithinMemory(config, [&](service::Service& service, service::Views& views) {
    const findings::Diagnosis diagnosis = findings::Diagnose(service, views);
    const service::Reading& reading = diagnosis.reading;
    if (!reading.status()) return Fail(config::kFailure, reading.status().error().message);
    const merge::Selector usual =
        service::SelectorOf(invocation.named_view ? config::DefaultView::kCombined : config.view);
    const merge::Selector selector = ChosenView(invocation).value_or(usual);
    const auto tables = invocation.named_view ? views.ScrapeNamed(reading, *invocation.named_view, selector)
                                              : views.Scrape(reading, selector);
    if (!tables) return Fail(config::kFailure, tables.error().message);
    const heap::Ceiling ceiling(config.limits.memory);
    const Buffer text = exposition::Encoder({}).Encode(*tables);
    findings::FindingLog().Update(diagnosis.findings);
    return Print(text.view());
  });
}

ExitStatus Explain(const config::Invocation& invocation, const config::Config& config) {
  const auto query = report::Query::Parse(invocation.metric);
  if (!query) return Fail(config::kBadUsage, query.error().message);
  return RunWithinMemory(config, [&](service::Service& service, service::Views& views) {
    const auto explanation = report::Explanation(service, views, *query, invocation.series_limit);
    if (!explanation) return Fail(config::kFailure, explanation.error().message);
    return PrintReport(*explanation, report::RenderExplanation, invocation.json, explanation->at("found").as_bool());
  });
}

ExitStatus Doctor(const config::Invocation& invocation, const config::Config& config) {
  const std::size_t findings_per_code = invocation.json ? 1000 : 10;
  return RunWithinMemory(config, [&](service::Service& service, service::Views& views) {
    // Only that shows who shares a shard, or holds a deleted one.
    service.host().Ask(NextSerial(), std::chrono::seconds(10));
    const findings::Diagnosis diagnosis = findings::Diagnose(service, views);
    return PrintReport(report::StatusReport(diagnosis, views, findings_per_code), report::RenderStatus, invocation.json,
                       std::ranges::none_of(diagnosis.findings, &findings::Finding::is_error));
  });
}

ExitStatus Compare(const config::Invocation& invocation, const config::Config& config) {
  const auto comparison = report::Compare({invocation.source, invocation.timeout}, config, ChosenView(invocation));
  if (!comparison) return Fail(config::kFailure, comparison.error().message);
  return PrintReport(report::ComparisonReport(*comparison), report::RenderComparison, invocation.json,
                     comparison->Count(report::Agreement::kUnexplained) == 0);
}

}  // namespace multiproc::commands
