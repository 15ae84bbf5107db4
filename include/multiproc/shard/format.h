#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "multiproc/base/labels.h"
#include "multiproc/base/metric.h"

namespace multiproc::shard {

// A shard is an int32 count of bytes used, 4 bytes of padding, then entries: an int32 length, a key,
// 1 to 8 spaces, and the value. It only ever grows, and `used` moves after an entry is complete.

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

/// All that a shard's file name says. None of it is stored anywhere else.
struct Name {
  Type type = Type::kCounter;
  Mode mode;       ///< For gauges.
  std::string id;  ///< Usually a pid, but any text, or none.

  bool operator==(const Name&) const = default;
};

/// Nothing if `file_name` is not that of a shard.
std::optional<Name> ParseName(std::string_view file_name);
std::string FormatName(const Name& name);

/// An entry's key, decoded. All of its text is valid UTF-8.
struct ParsedKey {
  std::string metric;
  Part part = Part::kValue;
  double bound = 0;                 ///< A bucket's `le`.
  Labels labels;                    ///< Without a bucket's `le`.
  std::optional<std::string> help;  ///< Clients before 0.16 store none.
};

/// Parses `[metric, sample, {labels}, help]`, and checks that a shard of `type` can hold that sample.
Result<ParsedKey> ParseKey(std::string_view json, Type type);
/// A text that `ParseKey` reads as `key`.
std::string FormatKey(const ParsedKey& key, Type type);

}  // namespace multiproc::shard
