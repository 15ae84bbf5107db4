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

void AvoidClashes(Labels& labels, std::span<const std::string> reserved) {
  const auto is_ours = [&](const std::string& name) {
    return name.empty() || name == "__name__" || std::ranges::find(reserved, name) != reserved.end();
  };
  const auto needs_care = [&](const Label& label) {
    return is_ours(label.name) || !IsLegacyName(label.name, NameKind::kLabel);
  };
  if (std::ranges::none_of(labels, needs_care)) return;

  std::vector<std::string> taken;
  for (const Label& label : labels) {
    if (!needs_care(label)) taken.push_back(label.name);
  }
  for (Label& label : labels) {
    if (!needs_care(label)) continue;
    std::string exposed = Underscored(label.name, NameKind::kLabel);
    while (is_ours(exposed) || std::ranges::find(taken, exposed) != taken.end()) {
      label.name.insert(0, "exported_");
      exposed = Underscored(label.name, NameKind::kLabel);
    }
    taken.push_back(std::move(exposed));
  }
  std::ranges::sort(labels);
}

void AddLabel(Labels& labels, Label label) {
  const auto place = std::ranges::lower_bound(labels, label);
  labels.insert(place, std::move(label));
}

}  // namespace multiproc
