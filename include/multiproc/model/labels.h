#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace multiproc {

struct Label {
  std::string name;
  std::string value;

  auto operator<=>(const Label&) const = default;
};

/// Sorted by name; no name twice.
using Labels = std::vector<Label>;

enum class NameKind { kMetric, kLabel };

/// Whether `c` may stand in a name without escaping; digits may not come first.
constexpr bool IsLegacyCharacter(char32_t c, bool first, NameKind kind) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (!first && c >= '0' && c <= '9') ||
         (c == ':' && kind == NameKind::kMetric);
}
bool IsLegacyName(std::string_view name, NameKind kind);

/// `name` with `_` for each character that is not legacy. Names that agree in this form collide.
std::string Underscored(std::string_view name, NameKind kind);

/// Keeps the labels sorted.
void AddLabel(Labels& labels, Label label);

}  // namespace multiproc
