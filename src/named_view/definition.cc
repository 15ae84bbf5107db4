#include "multiproc/named_view/definition.h"

#include <algorithm>

namespace multiproc::named_view {

std::vector<const expression::Expression*> Definition::Expressions() const {
  std::vector<const expression::Expression*> all;
  all.reserve(labels.size() + metrics.size());
  for (const auto& [name, source] : labels) all.push_back(&source.expression);
  for (const auto& [name, output] : metrics) {
    all.push_back(&output.expression);
    for (const auto& [label, source] : output.labels) all.push_back(&source.expression);
  }
  return all;
}

std::vector<std::string_view> Definition::Families() const {
  std::vector<std::string_view> names;
  for (const auto* expression : Expressions()) std::ranges::copy(expression->Families(), std::back_inserter(names));
  return names;
}

bool Definition::Reads(std::string_view family, Type type) const {
  return std::ranges::any_of(Expressions(), [&](const auto* expression) { return expression->Reads(family, type); });
}

}  // namespace multiproc::named_view
