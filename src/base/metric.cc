#include "multiproc/base/metric.h"

#include <algorithm>

#include "multiproc/base/labels.h"

namespace multiproc {
namespace {

constexpr std::array<std::string_view, 4> kTypes = {"counter", "gauge", "summary", "histogram"};
constexpr std::array<std::string_view, 5> kFolds = {"all", "min", "max", "sum", "mostrecent"};
constexpr std::array<std::string_view, 4> kSuffixes = {"", "_bucket", "_count", "_sum"};
constexpr std::string_view kLive = "live";

}  // namespace

std::optional<Type> ParseType(std::string_view text) {
  const auto* type = std::ranges::find(kTypes, text);
  if (type == kTypes.end()) return std::nullopt;
  return static_cast<Type>(type - kTypes.begin());
}

std::optional<Mode> ParseMode(std::string_view text) {
  const bool live = text.starts_with(kLive);
  const auto* fold = std::ranges::find(kFolds, text.substr(live ? kLive.size() : 0));
  if (fold == kFolds.end()) return std::nullopt;
  return Mode{static_cast<Fold>(fold - kFolds.begin()), live};
}

std::string_view ToString(Type type) { return kTypes[static_cast<std::size_t>(type)]; }

std::string ToString(Mode mode) {
  return std::string(mode.live ? kLive : "").append(kFolds[static_cast<std::size_t>(mode.fold)]);
}

std::string ExposedName(std::string_view metric, Type type) {
  return std::string(metric).append(type == Type::kCounter ? kTotal : "");
}

std::string_view BaseName(std::string_view exposed_name, Type type) {
  return type == Type::kCounter ? exposed_name.substr(0, exposed_name.size() - kTotal.size()) : exposed_name;
}

std::string_view Suffix(Part part) { return kSuffixes[static_cast<std::size_t>(part)]; }

std::pair<std::string_view, Part> SplitSuffix(std::string_view sample) {
  for (const Part part : {Part::kBucket, Part::kCount, Part::kSum}) {
    if (sample.ends_with(Suffix(part))) return {sample.substr(0, sample.size() - Suffix(part).size()), part};
  }
  return {sample, Part::kValue};
}

std::vector<std::string> ClaimedNames(const std::string& exposed_name, Type type) {
  const std::string name = Underscored(exposed_name, NameKind::kMetric);
  std::vector names = {name};
  if (type == Type::kHistogram) names.push_back(name + "_bucket");
  if (IsDistribution(type)) names.insert(names.end(), {name + "_count", name + "_sum"});
  return names;
}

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
