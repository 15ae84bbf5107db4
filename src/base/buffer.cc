#include "multiproc/base/buffer.h"

#include <sys/mman.h>

namespace multiproc {

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
Buffer::Buffer(std::size_t capacity) : data_(std::make_unique_for_overwrite<char[]>(capacity)) {
  // From this size malloc never reuses memory, and faulting it in page by page costs more than filling it.
  constexpr std::size_t kAlwaysMapped = 32 << 20;
  constexpr std::size_t kHugePage = 2 << 20;
  void* start = data_.get();
  if (capacity >= kAlwaysMapped && std::align(kHugePage, kHugePage, start, capacity) != nullptr)
    ::madvise(start, capacity - (capacity % kHugePage), MADV_HUGEPAGE);
}

}  // namespace multiproc
