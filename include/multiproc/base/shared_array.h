#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "multiproc/base/check.h"

namespace multiproc {

/// An array that never changes, and that its copies share among threads. A million of them may be held, so it is one
/// pointer to one block, where a `shared_ptr` would take five times the room.
template <typename T>
class SharedArray {
 public:
  SharedArray() = default;
  explicit SharedArray(std::span<const T> items) {
    if (items.empty()) return;
    CHECK(items.size() <= UINT32_MAX);
    header_ =
        new (::operator new(sizeof(Header) + items.size_bytes())) Header{1, static_cast<References>(items.size())};
    std::ranges::copy(items, reinterpret_cast<T*>(header_ + 1));
  }
  SharedArray(const SharedArray& other) : header_(other.header_) {
    if (header_ != nullptr) header_->references.fetch_add(1, std::memory_order_relaxed);
  }
  SharedArray(SharedArray&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  SharedArray& operator=(SharedArray other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~SharedArray() {
    if (header_ != nullptr && header_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)
      ::operator delete(header_);
  }

  const T* begin() const { return header_ != nullptr ? reinterpret_cast<const T*>(header_ + 1) : nullptr; }
  const T* end() const { return begin() + size(); }
  std::size_t size() const { return header_ != nullptr ? header_->size : 0; }
  bool empty() const { return header_ == nullptr; }
  const T& operator[](std::size_t index) const { return std::span(*this)[index]; }

  bool operator==(const SharedArray& other) const {
    return header_ == other.header_ || std::ranges::equal(*this, other);
  }

 private:
  using References = std::uint32_t;
  struct Header {
    std::atomic<References> references;
    References size;
  };
  static_assert(std::is_trivial_v<T> && alignof(T) <= sizeof(Header));

  Header* header_ = nullptr;
};

}  // namespace multiproc
