#pragma once

#include <optional>
#include <vector>

#include "multiproc/base/result.h"
#include "multiproc/base/unique_fd.h"
#include "multiproc/shard/reader.h"

namespace multiproc::shard {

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
