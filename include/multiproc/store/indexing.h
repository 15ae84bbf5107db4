#pragma once

#include <cstdint>
#include <span>

#include "multiproc/base/limits.h"
#include "multiproc/shard/reader.h"
#include "multiproc/store/entry_collector.h"
#include "multiproc/store/index.h"

namespace multiproc::store {

/// What one pass over a shard's bytes found. It holds references to keys until committed or destroyed.
class Indexing {
 public:
  enum class From {
    kLastUsed,
    kStart,   ///< What a damaged shard has lost keeps its last good value.
    kAfresh,  ///< From the start, and keeping nothing.
  };

  /// `used` is the header's claim and `size` the file's, taken in that order.
  Indexing(Index& index, TrackedShard& shard, shard::Bytes& bytes, std::uint32_t used, std::uint64_t size, From from,
           const Limits& limits);

  bool damaged() const { return !troubles_.damage.empty(); }
  /// Whether an entry that the shard has now was found with another value.
  bool FindsChangedValue() const;
  /// Makes the result the shard's.
  void Commit();

 private:
  void Add(const shard::Entry& entry);
  std::optional<std::size_t> FindAgain(std::size_t old, std::size_t found) const;
  bool IsShrunk() const;
  void KeepLostEntries();

  Index& index_;
  TrackedShard& shard_;
  From from_;
  std::uint32_t used_;
  shard::Width width_;
  std::span<const Key* const> likely_;
  EntryCollector collector_;
  snapshot::Troubles troubles_;
};

}  // namespace multiproc::store
