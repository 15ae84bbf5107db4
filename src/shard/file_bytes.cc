#include "multiproc/shard/file_bytes.h"

#include <algorithm>
#include <cerrno>

namespace multiproc::shard {

void FileBytes::Reset(const UniqueFd& file) {
  fd_ = file.get();
  filled_ = 0;
  read_ahead_end_ = 0;
  error_.reset();
}

std::string_view FileBytes::Read(std::uint64_t offset, std::size_t length) {
  if (offset < start_ || offset + length > start_ + filled_) Fill(offset, length);
  return std::string_view(buffer_.data(), filled_).substr(offset - start_, length);
}

void FileBytes::Fill(std::uint64_t offset, std::size_t length) {
  constexpr std::uint64_t kWindow = 128 << 10;
  const std::size_t wanted = std::max(length, std::min(kWindow, std::max(read_ahead_end_, offset) - offset));
  if (buffer_.size() < wanted) buffer_.resize(wanted);
  start_ = offset;
  filled_ = 0;
  while (filled_ < length) {
    const ssize_t size = ::pread(fd_, buffer_.data() + filled_, wanted - filled_, static_cast<off_t>(offset + filled_));
    if (size < 0 && errno == EINTR) continue;
    if (size < 0 && !error_) error_ = SystemError("read");
    if (size <= 0) return;
    filled_ += static_cast<std::size_t>(size);
  }
}

}  // namespace multiproc::shard
