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

  /// The room of all the buffers that exist. It is nearly all in replies, and comes back once those have been read.
  static std::size_t InUse();

 private:
  struct Free {
    std::size_t capacity;
    void operator()(const char* data) const;
  };

  std::unique_ptr<char, Free> data_;
  std::size_t size_ = 0;
};

}  // namespace multiproc
