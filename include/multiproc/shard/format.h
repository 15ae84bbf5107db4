#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

/// A shard is an int32 count of bytes used, 4 bytes of padding, then entries: an int32 length, a key,
/// 1 to 8 spaces, and the value. It only ever grows, and `used` moves after an entry is complete.
namespace multiproc::shard {

inline constexpr std::uint32_t kHeaderBytes = 8;
inline constexpr std::uint32_t kLengthBytes = 4;

/// The bytes after each key. Nothing in the file says which it has.
enum class Width : std::uint8_t {
  kValue = 8,         ///< Clients up to 0.17.
  kTimestamped = 16,  ///< Clients from 0.18.
};

/// From the start of an entry to its value.
constexpr std::uint64_t ValueOffset(std::uint64_t key_length) { return ((kLengthBytes + key_length) | 7U) + 1; }

/// Builds a shard in memory.
class Builder {
 public:
  explicit Builder(Width width) : width_(width) {}

  void Add(std::string_view key, double value, double timestamp = 0);
  const std::string& bytes() const { return bytes_; }

 private:
  Width width_;
  std::string bytes_ = std::string(kHeaderBytes, '\0');
};

}  // namespace multiproc::shard
