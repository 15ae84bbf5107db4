#include "multiproc/query/named_view.h"

#include <algorithm>
#include <array>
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
  series.erase(std::ranges::remove_if(series, [](const Series& one) { return !std::isfinite(one.value); }).begin(),
               series.end());
  if (series.empty()) series.push_back({.value = *output.fallback});
  return series;
}

}  // namespace

std::vector<const Expression*> ViewDefinition::Expressions() const {
  std::vector<const Expression*> all;
  all.reserve(labels.size() + metrics.size());
  for (const auto& [name, source] : labels) all.push_back(&source.expression);
  for (const auto& [name, output] : metrics) {
    all.insert(all.end(), {&output.expression, &output.count});
    for (const auto& [label, source] : output.labels) all.push_back(&source.expression);
  }
  return all;
}

std::vector<std::string_view> ViewDefinition::Families() const {
  std::vector<std::string_view> names;
  for (const auto* expression : Expressions()) std::ranges::copy(expression->Families(), std::back_inserter(names));
  return names;
}

bool ViewDefinition::Reads(std::string_view family, Type type) const {
  return std::ranges::any_of(Expressions(), [&](const auto* expression) { return expression->Reads(family, type); });
}

Result<Tables> ViewEvaluator::Evaluate(const ViewDefinition& definition, const ViewInput& input) {
  auto common = FindLabels(definition.labels, input);
  if (!common) return common.error();
  *common = common->With(input.constants);
  tables_.clear();
  for (const auto& [name, output] : definition.metrics) {
    auto own = FindLabels(output.labels, input);
    if (!own) return own.error();
    *own = own->With(*common);
    const Vector series = SeriesOf(output, output.fallback ? input.load : input.source);
    if (series.empty()) continue;

    SmallTable& table = kept_[name];
    const Vector counts = output.type == Type::kHistogram ? output.count.Evaluate(input.source) : Vector();
    for (const Series& one : series) {
      if (output.type == Type::kHistogram) {
        const auto found = std::ranges::equal_range(counts, one.labels, {}, &Series::labels);
        const double count = found.empty() ? 0 : found.front().value;
        table.Add(one.labels.With(*own), std::array{count, count, one.value}, std::array{HUGE_VAL});
      } else {
        table.Add(one.labels.With(*own), one.value);
      }
    }
    if (tables_.emplace_back(table.Finish({name, output.type, output.help})).layout->rows.size() < series.size())
      return Error{"the view's labels make two series of " + name + " alike"};
  }
  return Tables(tables_);
}

Result<Tables> ViewEvaluator::EvaluateDown(const ViewDefinition& definition, const Labels& constants) {
  ViewDefinition down{.labels = definition.labels};
  for (const auto& [name, value] : definition.when_down) {
    const auto usual = definition.metrics.find(name);
    Output& output = down.metrics[name] = usual != definition.metrics.end() ? usual->second : Output();
    output.expression = Expression(value);
    output.count = Expression(1);
  }
  return Evaluate(down, {[](std::string_view /*family*/) { return Table(); }, constants});
}

}  // namespace multiproc::query
