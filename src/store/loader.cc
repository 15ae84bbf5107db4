#include "multiproc/store/loader.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "multiproc/shard/archive.h"
#include "multiproc/store/indexer.h"

namespace multiproc::store {
namespace {

std::uint64_t Bits(double value) { return std::bit_cast<std::uint64_t>(value); }

/// A value changed. That ends an inheritance, and shows a writer taken for dead to be at work.
void NoteActivity(Shard& shard) {
  shard.inherited = false;
  if (shard.read_since_death) shard.writer.ObserveWrite();
}

bool AnyValueDiffers(std::span<const double> before, std::span<const double> after) {
  const std::size_t common = std::min(before.size(), after.size());
  return !std::ranges::equal(before.first(common), after.first(common), {}, Bits, Bits);
}

}  // namespace

/// Changes are gathered first and applied once they are known to be sound.
template <typename LoadBits>
void Loader::FindChanges(Shard& shard, LoadBits load) {
  changes_.clear();
  const std::size_t count = shard.readable;
  if (count == 0) return;
  if (read_.size() < count) read_.resize(count);
  const std::span read(read_.data(), count);
  const std::span offsets(shard.entries.offsets.data(), count);
  const auto compare = [this, count, read, offsets, load](std::span<double> known, std::uint32_t shift) {
  // Nearly every load misses the cache. The tighter this loop, the more of them are under way at once.
#pragma GCC unroll 8
    for (std::size_t i = 0; i < count; ++i) read[i] = load(offsets[i] + shift);
    if (std::memcmp(read.data(), known.data(), read.size_bytes()) == 0) return;
    for (std::size_t i = 0; i < count; ++i) {
      if (read[i] != Bits(known[i])) changes_.push_back({&known[i], read[i], offsets[i] + shift});
    }
  };
  compare(shard.entries.values, 0);
  if (shard.is_gauge() && shard.name.mode.fold == shard::Fold::kMostRecent &&
      shard.width == shard::Width::kTimestamped) {
    compare(shard.entries.timestamps, sizeof(double));
  }
}

void Loader::ApplyChanges(Shard& shard) {
  if (changes_.empty()) return;
  for (const Change& change : changes_) *change.target = std::bit_cast<double>(change.bits);
  shard.directory->NoteWrites(shard);
  NoteActivity(shard);
}

Loader::Outcome Loader::CheckMapped(Shard& shard) {
  if (!shard.mapping) return Outcome::kNeedsLoad;
  const Mapping::Guard guard(shard.mapping);
  const auto used = shard.mapping.Used();
  if (Mapping::Guard::Faulted()) return Outcome::kNeedsReload;
  return used == shard.used ? Outcome::kRead : Outcome::kNeedsLoad;
}

Loader::Outcome Loader::ReadMapped(Shard& shard) {
  if (const Outcome outcome = CheckMapped(shard); outcome != Outcome::kRead) return outcome;
  const Mapping& mapping = shard.mapping;
  const Mapping::Guard guard(mapping);
  const auto load = mapping.ValueReader();
  FindChanges(shard, load);

  // Past a cut, the rest of the page reads as zeros without a fault. Only then is the size worth a system call.
  if (std::ranges::any_of(changes_, &Change::may_be_zeroed)) {
    const auto file = StatLink(shard.file_name, shard.directory->folder().fd.get());
    if (!file || file->id != shard.file.id) return Outcome::kNeedsLoad;
    if (file->size < std::min<std::uint64_t>(shard.used, shard.file.size) || mapping.Used() < shard.used)
      return Outcome::kNeedsReload;
    // The file may have been cut and written again before its size was taken.
    for (const Change& change : changes_) {
      if (change.may_be_zeroed() && load(change.offset) != change.bits) return Outcome::kNeedsLoad;
    }
  }
  if (Mapping::Guard::Faulted()) return Outcome::kNeedsReload;
  ApplyChanges(shard);
  shard.read_since_death = shard.dead();
  return Outcome::kRead;
}

Status Loader::Load(Shard& shard, const UniqueFd& file, bool from_start) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto loaded = TryLoad(shard, file, from_start || attempt > 0);
    if (!loaded) return loaded.error();
    if (*loaded) return {};
  }
  return Error{"it keeps shrinking while it is read", EAGAIN};
}

/// False if another attempt, from the start, may do better.
Result<bool> Loader::TryLoad(Shard& shard, const UniqueFd& file, bool from_start) {
  bytes_.Reset(file);
  const auto header = shard::ReadUsed(bytes_);
  const auto before = Stat(file);
  if (!before) return before.error();
  const std::uint32_t used = header.value_or(shard::kHeaderBytes);
  bytes_.ReadAheadTo(used);

  const bool intact = shard.readable == shard.entries.size() && shard.troubles.damage.empty();
  from_start = from_start || !shard.loaded || used < shard.used || before->size < shard.file.size ||
               (used > shard.used && (!intact || shard.readable == 0));
  changes_.clear();
  if (!from_start) {
    bool whole = true;
    FindChanges(shard, [&](std::uint32_t offset) {
      std::uint64_t bits = 0;
      if (bytes_.Read(offset, sizeof bits).copy(reinterpret_cast<char*>(&bits), sizeof bits) < sizeof bits)
        whole = false;
      return bits;
    });
    if (!whole) return false;
  }
  std::optional<Indexing> indexing;
  if (from_start || used > shard.used) {
    indexing.emplace(shard, bytes_, used, before->size, from_start ? Indexing::From::kStart : Indexing::From::kLastUsed,
                     limits_);
    if (!from_start && (indexing->damaged() || used > limits_.bytes_per_shard)) return false;
  }
  std::string seal = shard::IsArchive(shard.name) ? shard::ReadSeal(bytes_, used) : "";

  if (const auto& error = bytes_.error()) return *error;
  const auto after = Stat(file);
  if (!after) return after.error();
  if (after->size < before->size) return false;

  ApplyChanges(shard);
  if (indexing) {
    const std::vector<double> old_values = from_start ? shard.entries.values : std::vector<double>();
    indexing->Commit();
    if (AnyValueDiffers(old_values, shard.entries.values)) NoteActivity(shard);
  }
  shard.directory->SetFile(shard, *after);
  shard.seal = std::move(seal);
  shard.loaded = true;
  shard.read_since_death = shard.dead();
  return true;
}

}  // namespace multiproc::store
