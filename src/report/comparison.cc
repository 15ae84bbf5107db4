#include "multiproc/report/comparison.h"

namespace multiproc::report {
namespace {

using report::Agreement;

json::array DescribeDifferences(const Comparison& comparison, Agreement cause) {
  const auto describe = [](SampleValue value) { return Sample(value.value_or(kAbsent)); };
  json::array differences;
  for (const ComparedSeries& series : comparison.series) {
    if (series.verdict.outcome != cause) continue;
    differences.push_back(json::object{{"series", Text(series.key)},
                                       {"server", describe(series.theirs)},
                                       {"exporter", describe(series.ours)},
                                       {"reason", Text(series.verdict.reason)}});
  }
  return differences;
}

}  // namespace

json::value ComparisonReport(const Comparison& comparison) {
  using Kind = merge::Selector::Kind;
  const Kind kind = comparison.selector.kind;
  json::array findings;
  for (const findings::Finding& finding : comparison.findings) findings.push_back(ToJson(finding));
  return json::object{
      {"source", Text(comparison.source)},
      {"live", comparison.live},
      {"root", Text(comparison.root)},
      {"view", kind == Kind::kSingle ? "rank" : (kind == Kind::kRanks ? "ranks" : "combined")},
      {"rank", ToJson(comparison.selector.rank)},
      {"series", comparison.series.size()},
      {"agreed", comparison.Count(Agreement::kAgreed)},
      {"moved", comparison.Count(Agreement::kMoved)},
      {"differences", json::object{{"dead_writer", DescribeDifferences(comparison, Agreement::kDeadWriter)},
                                   {"only_in_memory", DescribeDifferences(comparison, Agreement::kOnlyInMemory)},
                                   {"rule", DescribeDifferences(comparison, Agreement::kRule)},
                                   {"unexplained", DescribeDifferences(comparison, Agreement::kUnexplained)}}},
      {"findings", std::move(findings)}};
}

}  // namespace multiproc::report
