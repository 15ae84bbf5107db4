#include "multiproc/query/view_definition.h"

#include <algorithm>

namespace multiproc::query {

std::vector<const Expression*> ViewDefinition::Expressions() const {
  std::vector<const Expression*> all;
  all.reserve(labels.size() + metrics.size());
  for (const auto& [name, source] : labels) all.push_back(&source.expression);
  for (const auto& [name, output] : metrics) {
    all.push_back(&output.expression);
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

}  // namespace multiproc::query
