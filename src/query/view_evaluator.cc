#include "multiproc/query/view_evaluator.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/core.h>

#include "multiproc/base/text.h"

namespace multiproc::query {
namespace {

using LabelOrigin = LabelSource::LabelOrigin;

std::set<std::string> FindValues(const std::string& name, const LabelSource& source,
                                 const ViewEvaluator::ViewInput& input) {
  if (source.kind == LabelOrigin::kConstant) return {source.text};
  std::set<std::string> values;
  for (const Series& series : source.expression.Evaluate(input.source)) {
    const auto label = series.labels.Find(name);
    if (source.kind == LabelOrigin::kLabelOf && label) values.emplace(*label);
    if (source.kind == LabelOrigin::kValueOf && std::isfinite(series.value))
      values.insert(fmt::format("{}", series.value));
  }
  return values;
}

Result<Labels> FindLabels(const LabelSources& sources, const ViewEvaluator::ViewInput& input) {
  Labels labels;
  for (const auto& [name, source] : sources) {
    if (source.service_only && !input.is_service) continue;
    const std::set<std::string> values = FindValues(name, source, input);
    if (values.size() > 1) {
      return Error{fmt::format("the label {} could be {} or {}; give it a constant value under views", name,
                               Quoted(*values.begin()), Quoted(*values.rbegin()))};
    }
    if (!values.empty()) {
      labels = labels.With({{name, *values.begin()}});
    } else if (!source.text.empty() && !input.constants.Find(name)) {
      labels = labels.With({{name, source.text}});
    }
  }
  return labels;
}

Vector SeriesOf(const Output& output, const FamilyLookup& source) {
  Vector series = output.expression.Evaluate(source);
  if (!output.fallback) return series;
  std::erase_if(series, [](const Series& one) { return !std::isfinite(one.value); });
  if (series.empty()) series.push_back({.value = *output.fallback});
  return series;
}

}  // namespace

Result<Tables> ViewEvaluator::Evaluate(const ViewDefinition& definition, const ViewInput& input) {
  auto common = FindLabels(definition.labels, input);
  if (!common) return common.error();
  *common = common->With(input.constants);
  tables_.clear();
  for (const auto& [name, output] : definition.metrics) {
    auto own = FindLabels(output.labels, input);
    if (!own) return own.error();
    *own = own->With(*common);
    const Vector series = SeriesOf(output, input.source);
    if (series.empty()) continue;

    TableBuilder builder(series.size());
    for (const Series& one : series) builder.Add(one.labels.With(*own));
    Kept& kept = kept_[name];
    const TableBuilder::Built built = builder.Build({name, output.type, output.help}, kept.layout);
    if (built.layout->rows.size() < series.size())
      return Error{"the view's labels make two series of " + name + " alike"};
    kept.layout = built.layout;
    kept.values.resize(series.size());
    for (std::size_t i = 0; i < series.size(); ++i) kept.values[built.row_of[i]] = series[i].value;
    tables_.push_back({kept.layout.get(), kept.values});
  }
  return Tables(tables_);
}

}  // namespace multiproc::query
