#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "multiproc/base/result.h"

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

/// A flat hash table keeps the room that it once needed. This gives it up once the table is nearly empty.
template <typename Table>
void ShrinkIfSparse(Table& table) {
  if (table.bucket_count() > 256 && table.size() < table.bucket_count() / 8) table.rehash(0);
}

/// Estimates how many different hashes it has been shown, to about 7%, in 256 bytes (HyperLogLog).
class DistinctCount {
 public:
  void Add(std::uint64_t hash) {
    std::uint8_t& rarest = registers_[hash % kRegisters];
    rarest = std::max(rarest, static_cast<std::uint8_t>(std::countl_zero(hash | (kRegisters - 1)) + 1));
  }

  std::size_t Estimate() const {
    constexpr double kCount = kRegisters;
    constexpr double kBias = 0.718;
    double sum = 0;
    for (const std::uint8_t rarest : registers_) sum += 1 / static_cast<double>(std::uint64_t{1} << rarest);
    const auto empty = static_cast<double>(std::ranges::count(registers_, 0));
    const double estimate = kBias * kCount * kCount / sum;
    return std::llround(estimate < 2.5 * kCount && empty > 0 ? kCount * std::log(kCount / empty)
                                                             : std::min(estimate, 1e12));
  }

 private:
  static constexpr std::uint64_t kRegisters = 256;

  std::array<std::uint8_t, kRegisters> registers_{};
};

}  // namespace multiproc
