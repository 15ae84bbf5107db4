#include "multiproc/model/labels.h"

#include <algorithm>

#include "multiproc/base/text.h"

namespace multiproc {

bool IsLegacyName(std::string_view name, NameKind kind) {
  for (std::size_t i = 0; i < name.size(); ++i) {
    if (!IsLegacyCharacter(static_cast<unsigned char>(name[i]), i == 0, kind)) return false;
  }
  return !name.empty();
}

std::string Underscored(std::string_view name, NameKind kind) {
  if (IsLegacyName(name, kind)) return std::string(name);
  std::string out;
  while (!name.empty()) {
    const char32_t c = TakeCodePoint(name);
    out += IsLegacyCharacter(c, out.empty(), kind) ? static_cast<char>(c) : '_';
  }
  return out;
}

void AddLabel(Labels& labels, Label label) {
  const auto place = std::ranges::lower_bound(labels, label);
  labels.insert(place, std::move(label));
}

}  // namespace multiproc
