#include "multiproc/base/heap.h"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace multiproc::heap {
namespace {

constinit std::atomic<std::int64_t> in_use = 0;
constinit std::atomic<std::int64_t> peak = 0;  ///< Since the last trim.
/// Threads add to the shared count only now and then, as it would be slow to do so for every block.
constinit thread_local std::int64_t uncounted = 0;
constinit thread_local std::size_t ceiling = SIZE_MAX;

std::int64_t SizeOf(void* block) {
  return static_cast<std::int64_t>(::malloc_usable_size(block) + sizeof(std::size_t));
}

void Flush() {
  const std::int64_t now = in_use += std::exchange(uncounted, 0);
  if (now > peak) peak = now;
}

/// Or the count would drift by what each thread had not added when it ended.
struct FlushAtExit {
  ~FlushAtExit() { Flush(); }
};

void Count(std::int64_t bytes) {
  constexpr std::int64_t kBatch = 64 << 10;
  static thread_local const FlushAtExit flush_at_exit;
  uncounted += bytes;
  if (std::abs(uncounted) >= kBatch) Flush();
}

void* Allocate(std::size_t size) noexcept {
  if (size > ceiling || InUse() > ceiling - size) return nullptr;
  void* block = std::malloc(std::max<std::size_t>(size, 1));
  if (block != nullptr) Count(SizeOf(block));
  return block;
}

void* AllocateOrThrow(std::size_t size) {
  void* block = Allocate(size);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void Free(void* block) noexcept {
  if (block == nullptr) return;
  Count(-SizeOf(block));
  std::free(block);
}

}  // namespace

void Configure() {
  // With an arena for each thread, what one frees is of no use to another, and each reserves 64 MiB of addresses.
  ::mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, std::size_t{1} << 20);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
}

std::size_t InUse() { return std::max<std::int64_t>(in_use.load(std::memory_order_relaxed), 0); }

Ceiling::Ceiling(std::size_t bytes) : outer_(std::exchange(ceiling, bytes)) {}

Ceiling::~Ceiling() { ceiling = outer_; }

void Trim() {
  // What every scrape takes and frees is better kept. But the last few blocks to go may free many times their size.
  constexpr std::int64_t kWorthwhile = 1 << 20;
  const std::int64_t now = in_use;
  if (peak - now < std::max(kWorthwhile, now / 2)) return;
  peak = now;
  ::malloc_trim(0);
}

}  // namespace multiproc::heap

// Every form but the over-aligned ones is replaced, as a sanitizer would otherwise supply some of its own.
namespace heap = multiproc::heap;
void* operator new(std::size_t size) { return heap::AllocateOrThrow(size); }
void* operator new[](std::size_t size) { return heap::AllocateOrThrow(size); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return heap::Allocate(size); }
void* operator new[](std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return heap::Allocate(size); }
void operator delete(void* block) noexcept { heap::Free(block); }
void operator delete[](void* block) noexcept { heap::Free(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { heap::Free(block); }
void operator delete[](void* block, std::size_t /*size*/) noexcept { heap::Free(block); }
void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept { heap::Free(block); }
void operator delete[](void* block, const std::nothrow_t& /*tag*/) noexcept { heap::Free(block); }
