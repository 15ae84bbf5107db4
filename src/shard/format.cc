#include "multiproc/shard/format.h"

#include <algorithm>
#include <cstring>

namespace multiproc::shard {
namespace {

template <typename T>
void AppendRaw(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

constexpr std::string_view kExtension = ".db";

std::string_view TakeWord(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find('_'));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

}  // namespace

void Builder::Add(std::string_view key, double value, double timestamp) {
  const std::size_t start = bytes_.size();
  AppendRaw(bytes_, static_cast<std::uint32_t>(key.size()));
  bytes_ += key;
  bytes_.resize(start + ValueOffset(key.size()), ' ');
  AppendRaw(bytes_, value);
  if (width_ == Width::kTimestamped) AppendRaw(bytes_, timestamp);
  const auto used = static_cast<std::uint32_t>(bytes_.size());
  std::memcpy(bytes_.data(), &used, sizeof used);
}

std::optional<Name> ParseName(std::string_view file_name) {
  if (!file_name.ends_with(kExtension)) return std::nullopt;
  file_name.remove_suffix(kExtension.size());
  const auto type = ParseType(TakeWord(file_name));
  if (!type) return std::nullopt;
  Name name{.type = *type};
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

}  // namespace multiproc::shard
