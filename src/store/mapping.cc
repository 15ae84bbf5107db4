#include "multiproc/store/mapping.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/host/resources.h"

namespace multiproc::store {
namespace {

constexpr std::size_t kPage = 4096;

struct Guarded {
  std::atomic<char*> data = nullptr;
  std::atomic<std::size_t> size = 0;
  std::atomic<bool> faulted = false;
};
constinit thread_local Guarded guarded;

std::atomic<std::size_t> mappings = 0;
std::atomic<std::size_t> mapped_bytes = 0;

/// Puts zeros in place of the whole mapping, so that the interrupted load can be retried.
void OnBusError(int signal, siginfo_t* info, void* /*context*/) {
  char* const data = guarded.data;
  const char* const address = static_cast<char*>(info->si_addr);
  if (data != nullptr && address >= data && address < data + guarded.size &&
      ::mmap(data, guarded.size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
    guarded.faulted = true;
    return;
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

bool InstallHandler() {
  struct sigaction action{};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO;
  return ::sigaction(SIGBUS, &action, nullptr) == 0;
}

/// Leaves room for the allocator, threads and libraries.
std::size_t MappingBudget() {
  const auto text = ReadFile("/proc/sys/vm/max_map_count");
  const std::size_t limit = (text ? ParseNumber<std::size_t>(Trim(*text)) : std::nullopt).value_or(65530);
  return limit - std::min<std::size_t>(limit, 8192);
}

}  // namespace

Mapping::Guard::Guard(const Mapping& mapping) {
  guarded.faulted.store(false, std::memory_order_relaxed);
  guarded.size.store(mapping.size_, std::memory_order_relaxed);
  guarded.data.store(mapping.data_, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

Mapping::Guard::~Guard() { guarded.data.store(nullptr, std::memory_order_release); }

bool Mapping::Guard::Faulted() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return guarded.faulted;
}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Mapping::~Mapping() {
  if (data_ == nullptr) return;
  ::munmap(data_, size_);
  --mappings;
  mapped_bytes -= size_ + kPage;
}

Mapping Mapping::Map(const UniqueFd& file, std::size_t size) {
  static const std::size_t budget = InstallHandler() ? MappingBudget() : 0;
  static const std::size_t most_bytes = host::AddressLimit() / 16;
  Mapping mapping;
  if (mappings >= budget || mapped_bytes + size > most_bytes) return mapping;
  void* data = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) return mapping;
  ++mappings;
  mapped_bytes += size + kPage;
  mapping.data_ = static_cast<char*>(data);
  mapping.size_ = size;
  return mapping;
}

}  // namespace multiproc::store
