#include "multiproc/named_view/definition.h"

#include <algorithm>

namespace multiproc::named_view {

std::vector<std::string_view> Definition::Families() const {
  std::vector<std::string_view> names;
  const auto add = [&](const expression::Expression& expression) {
    std::ranges::copy(expression.Families(), std::back_inserter(names));
  };
  for (const auto& [name, source] : labels) add(source.expression);
  for (const auto& [name, output] : metrics) {
    add(output.expression);
    for (const auto& [label, source] : output.labels) add(source.expression);
  }
  return names;
}

}  // namespace multiproc::named_view
