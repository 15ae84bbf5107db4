#include "multiproc/shard/reader.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include <fmt/format.h>

namespace multiproc::shard {
namespace {

template <typename T>
T Load(std::string_view bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

struct Frame {
  std::uint32_t key_length = 0;
  std::uint32_t value = 0;
  std::uint32_t next = 0;
};

/// The entry at `start`, if its length is plausible: in range, and leading to padding.
std::optional<Frame> FrameAt(Bytes& bytes, std::uint32_t start, std::uint32_t end, Width width) {
  const std::string_view prefix = bytes.Read(start, kLengthBytes);
  if (prefix.size() < kLengthBytes) return std::nullopt;
  const auto length = Load<std::uint32_t>(prefix, 0);
  const std::uint64_t value = start + ValueOffset(length);
  const std::uint64_t next = value + static_cast<std::uint64_t>(width);
  if (length == 0 || next > end) return std::nullopt;
  if (bytes.Read(std::uint64_t{start} + kLengthBytes + length, 1) != " ") return std::nullopt;
  return Frame{length, static_cast<std::uint32_t>(value), static_cast<std::uint32_t>(next)};
}

/// How many of the first few entries line up. Ending exactly at `used` counts as all of them.
int Fit(Bytes& bytes, std::uint32_t used, Width width) {
  constexpr int kEnough = 3;
  std::uint32_t start = kHeaderBytes;
  for (int framed = 0; framed < kEnough && start != used; ++framed) {
    const auto frame = FrameAt(bytes, start, used, width);
    if (!frame) return framed;
    start = frame->next;
  }
  return kEnough;
}

}  // namespace

std::optional<std::uint32_t> ReadUsed(Bytes& bytes) {
  const std::string_view header = bytes.Read(0, kHeaderBytes);
  if (header.empty()) return 0;
  if (header.size() < kLengthBytes) return std::nullopt;
  return Load<std::uint32_t>(header, 0);
}

Width DetectWidth(Bytes& bytes, std::uint32_t used) {
  return Fit(bytes, used, Width::kValue) > Fit(bytes, used, Width::kTimestamped) ? Width::kValue : Width::kTimestamped;
}

WalkResult Walk(Bytes& bytes, Extent extent, Width width, std::size_t max_key,
                const std::function<void(const Entry&)>& visit) {
  WalkResult result;
  for (std::uint32_t start = extent.begin; start < extent.end;) {
    const auto frame = FrameAt(bytes, start, extent.end, width);
    if (!frame) {
      result.damage = fmt::format("the entry at byte {} has a bad length or is cut short", start);
      break;
    }
    if (frame->key_length > max_key) {
      ++result.oversize_keys;
    } else {
      const std::string_view entry = bytes.Read(start, frame->next - start);
      if (entry.size() < frame->next - start) {
        result.damage = fmt::format("the entry at byte {} is cut short", start);
        break;
      }
      const std::size_t value = frame->value - start;
      visit({.key = entry.substr(kLengthBytes, frame->key_length),
             .offset = frame->value,
             .value = Load<double>(entry, value),
             .timestamp = width == Width::kTimestamped ? Load<double>(entry, value + sizeof(double)) : 0});
    }
    start = frame->next;
  }
  return result;
}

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
