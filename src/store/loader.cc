#include "multiproc/store/loader.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

#include "multiproc/base/file.h"
#include "multiproc/base/result.h"
#include "multiproc/base/text.h"
#include "multiproc/host/process.h"
#include "multiproc/shard/archive.h"
#include "multiproc/shard/format.h"
#include "multiproc/store/tracked_shard.h"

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
  return limit - std::min<std::size_t>(limit, 2048);
}

/// Each thread keeps room for this many.
constexpr std::size_t kChangesKept = 1 << 15;

std::uint64_t Bits(double value) { return std::bit_cast<std::uint64_t>(value); }

bool StoresTimes(const TrackedShard& shard) {
  return shard.is_gauge() && shard.name.mode.fold == Fold::kMostRecent && shard.width == shard::Width::kTimestamped;
}

/// Nothing unless the shard's name still leads to its file.
std::optional<FileStatus> StatByName(const TrackedShard& shard, const UniqueFd& directory) {
  const auto file = StatLink(shard.file_name, directory.get());
  return file && file->id == shard.file.id ? std::optional(*file) : std::nullopt;
}

Error Shrinking() { return {"it keeps shrinking while it is read", Cause::kKeepsChanging}; }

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

Loader::Buffers& Loader::ThreadBuffers() {
  static thread_local Buffers buffers;
  return buffers;
}

/// Changes are gathered first and applied once they are known to be sound.
template <typename LoadBits>
void Loader::FindChanges(TrackedShard& shard, LoadBits load) {
  changes_.clear();
  const auto compare = [this, &shard, load](std::span<double> values, std::uint32_t shift) {
    std::array<std::uint64_t, 1024> read;
    for (std::size_t first = 0; first < shard.readable; first += read.size()) {
      const std::size_t count = std::min(read.size(), shard.readable - first);
      const std::span offsets = std::span(shard.entries.offsets).subspan(first);
      const std::span known = values.subspan(first);
      // Nearly every load misses the cache. The tighter this loop, the more of them are under way at once.
#pragma GCC unroll 8
      for (std::size_t i = 0; i < count; ++i) read[i] = load(offsets[i] + shift);
      if (std::memcmp(read.data(), known.data(), count * sizeof(double)) == 0) continue;
      for (std::size_t i = 0; i < count; ++i) {
        if (read[i] != Bits(known[i])) changes_.push_back({&known[i], read[i], offsets[i] + shift});
      }
    }
  };
  compare(shard.entries.values, 0);
  if (StoresTimes(shard)) compare(shard.entries.timestamps, sizeof(double));
}

bool Loader::ApplyChanges(TrackedShard& shard) {
  if (changes_.empty()) return false;
  for (const Change& change : changes_) *change.target = std::bit_cast<double>(change.bits);
  if (changes_.capacity() > kChangesKept) changes_ = std::vector<Change>();
  index_.NoteWrites(shard);
  return true;
}

void Loader::Map(TrackedShard& shard, const UniqueFd& file) {
  const std::size_t needed = shard.readable == 0
                                 ? shard::kHeaderBytes
                                 : shard.entries.offsets[shard.readable - 1] + static_cast<std::size_t>(shard.width);
  // On tmpfs, reading through a mapping allocates the page of a header that has not been written yet.
  const bool has_header = shard.file.size >= shard::kHeaderBytes && shard.used > 0;
  if (has_header && shard.mapping.size() >= needed) return;
  Unmap(shard);
  if (has_header) shard.mapping = Mapping::Map(file, std::min<std::size_t>(shard.file.size, (2 * needed) + (64 << 10)));
}

Loader::ReadResult Loader::CheckMapped(TrackedShard& shard) {
  if (!shard.mapping) return ReadResult::kOutgrown;
  {
    const Mapping::Guard guard(shard.mapping);
    const auto used = shard.mapping.Used();
    if (!Mapping::Guard::Faulted()) return used == shard.used ? ReadResult::kUnchanged : ReadResult::kOutgrown;
  }
  Unmap(shard);
  return ReadResult::kTruncated;
}

template <typename Find>
Loader::ReadResult Loader::ReadMappedBy(TrackedShard& shard, Find find) {
  ReadResult outcome = CheckMapped(shard);
  if (outcome != ReadResult::kUnchanged) return outcome;
  {
    const Mapping::Guard guard(shard.mapping);
    find(shard.mapping.ValueReader());
    outcome = ConfirmChanges(shard);
  }
  if (outcome == ReadResult::kTruncated) Unmap(shard);
  return outcome;
}

Loader::ReadResult Loader::ReadMapped(TrackedShard& shard) {
  return ReadMappedBy(shard, [&](auto load) { FindChanges(shard, load); });
}

Loader::ReadResult Loader::ReadMapped(TrackedShard& shard, std::span<const std::uint32_t> entries) {
  return ReadMappedBy(shard, [&](auto load) {
    changes_.clear();
    const auto compare = [&](double& known, std::uint32_t offset) {
      if (const std::uint64_t bits = load(offset); bits != Bits(known)) changes_.push_back({&known, bits, offset});
    };
    for (const std::uint32_t entry : entries) {
      if (entry >= shard.readable) continue;
      const std::uint32_t offset = shard.entries.offsets[entry];
      compare(shard.entries.values[entry], offset);
      if (StoresTimes(shard)) compare(shard.entries.timestamps[entry], offset + sizeof(double));
    }
  });
}

Loader::ReadResult Loader::ConfirmChanges(TrackedShard& shard) {
  const Mapping& mapping = shard.mapping;
  const auto load = mapping.ValueReader();
  // Past a cut, the rest of the page reads as zeros without a fault. Only then is the size worth a system call.
  if (std::ranges::any_of(changes_, &Change::may_be_zeroed)) {
    const auto file = StatByName(shard, directory_);
    if (!file) return ReadResult::kOutgrown;
    if (file->size < std::min<std::uint64_t>(shard.used, shard.file.size) || mapping.Used() < shard.used)
      return ReadResult::kTruncated;
    // The file may have been cut and written again before its size was taken.
    for (const Change& change : changes_) {
      if (change.may_be_zeroed() && load(change.offset) != change.bits) return ReadResult::kOutgrown;
    }
  }
  if (Mapping::Guard::Faulted()) return ReadResult::kTruncated;
  return ApplyChanges(shard) ? ReadResult::kValuesChanged : ReadResult::kUnchanged;
}

Result<Loader::Loaded> Loader::Load(TrackedShard& shard, const UniqueFd& file, Indexing::From from) {
  CHECK(!IsFixed(shard.state));
  if (from != Indexing::From::kLastUsed) Unmap(shard);
  for (int attempt = 0; attempt < 3; ++attempt) {
    auto loaded = TryLoad(shard, file, from);
    if (loaded || loaded.error().cause != Cause::kKeepsChanging) return loaded;
    if (from == Indexing::From::kLastUsed) from = Indexing::From::kStart;
  }
  return Shrinking();
}

/// Fails with `kKeepsChanging` if another attempt, from the start, may do better.
Result<Loader::Loaded> Loader::TryLoad(TrackedShard& shard, const UniqueFd& file, Indexing::From from) {
  bytes_.Reset(file);
  const auto header = shard::ReadUsed(bytes_);
  const auto before = Stat(file);
  if (!before) return before.error();
  const std::uint32_t used = header.value_or(shard::kHeaderBytes);
  bytes_.ReadAheadTo(used);

  const bool intact = shard.readable == shard.entries.size() && shard.troubles.damage.empty();
  const bool can_resume =
      used >= shard.used && before->size >= shard.file.size && (used == shard.used || (intact && shard.readable > 0));
  if (from == Indexing::From::kLastUsed && !can_resume) from = Indexing::From::kStart;
  const bool from_start = from != Indexing::From::kLastUsed;
  changes_.clear();
  if (!from_start) {
    bool whole = true;
    FindChanges(shard, [&](std::uint32_t offset) {
      std::uint64_t bits = 0;
      if (bytes_.Read(offset, sizeof bits).copy(reinterpret_cast<char*>(&bits), sizeof bits) < sizeof bits)
        whole = false;
      return bits;
    });
    if (!whole) return Shrinking();
  }
  std::optional<Indexing> indexing;
  if (from_start || used > shard.used) {
    indexing.emplace(index_, shard, bytes_, used, before->size, from, limits_);
    if (!from_start && (indexing->damaged() || used > limits_.bytes_per_shard)) return Shrinking();
  }
  std::string seal = shard::IsArchive(shard.name) ? shard::ReadSeal(bytes_, used) : "";

  if (const auto& error = bytes_.error()) return *error;
  const auto named = StatByName(shard, directory_);
  const auto after = named ? Result<FileStatus>(*named) : Stat(file);
  if (!after) return after.error();
  if (after->size < before->size) return Shrinking();

  bool changed = ApplyChanges(shard);
  if (indexing) {
    changed = changed || indexing->FindsChangedValue();
    indexing->Commit();
  }
  index_.SetFile(shard, *after);
  shard.seal = std::move(seal);
  return Loaded{changed, named.has_value()};
}

}  // namespace multiproc::store
