#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "multiproc/base/unique_fd.h"

namespace multiproc::store {

/// A read-only mapping of a file that its writer may truncate at any moment.
class Mapping {
 public:
  /// While one exists, a read past the end of the file gives zeros in place of SIGBUS.
  class Guard {
   public:
    explicit Guard(const Mapping& mapping);
    ~Guard();
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

    /// If so, what was read is worthless and so is the mapping.
    static bool Faulted();
  };

  Mapping() = default;
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  /// Empty if the kernel refuses, or if the process is near vm.max_map_count or short of addresses.
  static Mapping Map(const UniqueFd& file, std::size_t size);

  explicit operator bool() const { return data_ != nullptr; }
  std::size_t size() const { return size_; }

  /// The header's count of bytes used. Needs a `Guard`.
  std::uint32_t Used() const {
    return __atomic_load_n(reinterpret_cast<const std::uint32_t*>(data_), __ATOMIC_ACQUIRE);
  }

  /// A function from an offset to the value's bits: one aligned load, so never torn. Needs a `Guard`.
  /// It has its own copy of the address, which can then stay in a register.
  auto ValueReader() const {
    return [data = data_](std::uint32_t offset) {
      return __atomic_load_n(reinterpret_cast<const std::uint64_t*>(data + offset), __ATOMIC_RELAXED);
    };
  }

  /// Starts fetching the header. Needs no `Guard`, nor even a mapping.
  void Prefetch() const { __builtin_prefetch(data_); }

 private:
  char* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace multiproc::store
