#include "multiproc/base/name_set.h"

#include "multiproc/base/labels.h"

namespace multiproc {

NameSet::NameSet(std::span<const std::string> names) {
  for (const std::string_view name : names) {
    by_family_[name].whole = true;
    if (const auto [family, part] = SplitSuffix(name); part != Part::kValue)
      by_family_[family].samples.set(static_cast<std::size_t>(part));
  }
}

Parts NameSet::PartsSpelt(std::string_view family, Type type) const {
  const auto find = [this](std::string_view name) {
    const auto found = by_family_.find(name);
    return found != by_family_.end() ? found->second : Asked();
  };
  const Asked asked = find(family);
  if (asked.whole || (type == Type::kCounter && find(BaseName(family, type)).whole)) return Parts().set();
  return IsDistribution(type) ? asked.samples : Parts();
}

Parts NameSet::PartsOf(std::string_view exposed_name, Type type) const {
  const Parts parts = PartsSpelt(exposed_name, type);
  if (IsLegacyName(exposed_name, NameKind::kMetric)) return parts;
  return parts | PartsSpelt(Underscored(exposed_name, NameKind::kMetric), type);
}

}  // namespace multiproc
