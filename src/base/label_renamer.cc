#include "multiproc/base/label_renamer.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

namespace multiproc {

LabelRenamer::LabelRenamer(std::span<const std::string> reserved, const std::function<void(const Visit&)>& for_each) {
  const auto is_ours = [&](std::string_view name) {
    return name.empty() || name == "__name__" || std::ranges::find(reserved, name) != reserved.end();
  };
  std::set<std::string, std::less<>> doubtful;
  for_each([&](const Labels& labels) {
    for (const Label& label : labels) {
      if (is_ours(label.name) || !IsLegacyName(label.name, NameKind::kLabel)) doubtful.emplace(label.name);
    }
  });
  is_plain_ = doubtful.empty();
  if (is_plain_) return;

  std::set<std::string> taken;
  for_each([&](const Labels& labels) {
    for (const Label& label : labels) {
      if (!doubtful.contains(label.name)) taken.emplace(label.name);
    }
  });
  // Past a few prefixes a number takes their place, or n names that collide would grow to a length of n.
  constexpr int kMostPrefixes = 4;
  std::size_t number = 0;
  for (const std::string& old_name : doubtful) {
    std::string name = old_name;
    for (int prefixes = 0;; ++prefixes) {
      std::string exposed = Underscored(name, NameKind::kLabel);
      if (!is_ours(exposed) && taken.insert(std::move(exposed)).second) break;
      name = prefixes < kMostPrefixes ? fmt::format("exported_{}", name)
                                      : fmt::format("exported_{}_{}", ++number, old_name);
    }
    if (name != old_name) new_names_.emplace(old_name, std::move(name));
  }
}

Labels LabelRenamer::Apply(Labels labels) const {
  if (new_names_.empty()) return labels;
  Labels::List renamed(labels.begin(), labels.end());
  for (Label& label : renamed) {
    if (const auto found = new_names_.find(label.name); found != new_names_.end()) label.name = found->second;
  }
  return Labels(renamed);
}

}  // namespace multiproc
