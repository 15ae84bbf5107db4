#include "multiproc/shard/format.h"

#include <cstring>

namespace multiproc::shard {
namespace {

template <typename T>
void AppendRaw(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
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

}  // namespace multiproc::shard
