#include "multiproc/shard/name.h"

#include <algorithm>
#include <array>

namespace multiproc::shard {
namespace {

constexpr std::array<std::string_view, 4> kTypes = {"counter", "gauge", "summary", "histogram"};
constexpr std::array<std::string_view, 5> kFolds = {"all", "min", "max", "sum", "mostrecent"};
constexpr std::string_view kLive = "live";
constexpr std::string_view kExtension = ".db";

std::string_view TakeWord(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find('_'));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

}  // namespace

std::optional<Mode> ParseMode(std::string_view text) {
  const bool live = text.starts_with(kLive);
  const auto* fold = std::ranges::find(kFolds, text.substr(live ? kLive.size() : 0));
  if (fold == kFolds.end()) return std::nullopt;
  return Mode{static_cast<Fold>(fold - kFolds.begin()), live};
}

std::optional<Name> ParseName(std::string_view file_name) {
  if (!file_name.ends_with(kExtension)) return std::nullopt;
  file_name.remove_suffix(kExtension.size());
  const auto* type = std::ranges::find(kTypes, TakeWord(file_name));
  if (type == kTypes.end()) return std::nullopt;
  Name name{.type = static_cast<Type>(type - kTypes.begin())};
  if (name.type == Type::kGauge) {
    const auto mode = ParseMode(TakeWord(file_name));
    if (!mode) return std::nullopt;
    name.mode = *mode;
  }
  name.id = file_name;
  return name;
}

std::string FormatName(const Name& name) {
  std::string text(ToString(name.type));
  if (name.type == Type::kGauge) text += '_' + ToString(name.mode);
  if (!name.id.empty()) text += '_' + name.id;
  return text.append(kExtension);
}

std::string ToString(Mode mode) {
  return std::string(mode.live ? kLive : "").append(kFolds[static_cast<std::size_t>(mode.fold)]);
}

std::string_view ToString(Type type) { return kTypes[static_cast<std::size_t>(type)]; }

}  // namespace multiproc::shard
