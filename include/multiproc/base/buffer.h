#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string_view>

namespace multiproc {

/// Bytes to be written in place. Unlike a string it does not clear its room first, which matters at
/// megabytes a scrape.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t capacity);

  static Buffer Copy(std::string_view text) {
    Buffer buffer(text.size());
    buffer.EndAt(std::ranges::copy(text, buffer.data()).out);
    return buffer;
  }

  char* data() { return data_.get(); }
  void EndAt(const char* end) { size_ = static_cast<std::size_t>(end - data_.get()); }
  std::string_view view() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<char[]> data_;  // NOLINT(modernize-avoid-c-arrays)
  std::size_t size_ = 0;
};

}  // namespace multiproc
