#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/base/file.h"
#include "multiproc/base/result.h"
#include "multiproc/shard/format.h"

namespace multiproc::shard {

/// The bytes of a shard, wherever they are.
class Bytes {
 public:
  virtual ~Bytes() = default;
  /// Shorter than `length` only at the end. Valid until the next call.
  virtual std::string_view Read(std::uint64_t offset, std::size_t length) = 0;
};

struct Entry {
  std::string_view key;
  std::uint32_t offset = 0;  ///< Of the value.
  double value = 0;
  double timestamp = 0;
};

struct Extent {
  std::uint32_t begin = kHeaderBytes;
  std::uint32_t end = kHeaderBytes;
};

struct WalkResult {
  std::string damage;  ///< Why the walk stopped before the end, if it did.
  std::size_t oversize_keys = 0;
};

/// The header's count of bytes in use: 0 in an empty file, nothing in one too short to say.
std::optional<std::uint32_t> ReadUsed(Bytes& bytes);

/// The width under which the first entries line up.
Width DetectWidth(Bytes& bytes, std::uint32_t used);

/// Visits each entry up to the first whose frame is broken. Keys over `max_key` are passed over unread.
WalkResult Walk(Bytes& bytes, Extent extent, Width width, std::size_t max_key,
                const std::function<void(const Entry&)>& visit);

/// Reads a file through a window, so that memory does not grow with the file.
class FileBytes final : public Bytes {
 public:
  /// Starts on another file, keeping the buffer.
  void Reset(const UniqueFd& file);
  /// Reads ahead no further than `end`: shards are mostly unused space.
  void ReadAheadTo(std::uint64_t end) { read_ahead_end_ = end; }

  std::string_view Read(std::uint64_t offset, std::size_t length) override;

  /// The first read error since `Reset`. The reads concerned came up short.
  const std::optional<Error>& error() const { return error_; }

 private:
  void Fill(std::uint64_t offset, std::size_t length);

  int fd_ = -1;
  std::vector<char> buffer_;
  std::uint64_t start_ = 0;
  std::size_t filled_ = 0;
  std::uint64_t read_ahead_end_ = 0;
  std::optional<Error> error_;
};

}  // namespace multiproc::shard
