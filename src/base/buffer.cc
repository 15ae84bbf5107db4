#include "multiproc/base/buffer.h"

#include <sys/mman.h>

#include <atomic>

namespace multiproc {

namespace {

constinit std::atomic<std::size_t> buffered = 0;

}  // namespace

std::size_t Buffer::InUse() { return buffered; }

void Buffer::Free::operator()(const char* data) const {
  buffered -= capacity;
  delete[] data;
}

Buffer::Buffer(std::size_t capacity) : data_(new char[capacity], Free{capacity}) {
  buffered += capacity;
  // From this size malloc never reuses memory, and faulting it in page by page costs more than filling it.
  constexpr std::size_t kAlwaysMapped = 32 << 20;
  constexpr std::size_t kHugePage = 2 << 20;
  void* start = data_.get();
  if (capacity >= kAlwaysMapped && std::align(kHugePage, kHugePage, start, capacity) != nullptr)
    ::madvise(start, capacity - (capacity % kHugePage), MADV_HUGEPAGE);
}

}  // namespace multiproc
