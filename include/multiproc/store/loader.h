#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "multiproc/base/limits.h"
#include "multiproc/shard/reader.h"
#include "multiproc/store/indexing.h"

namespace multiproc::store {

/// Brings shards' entries and values up to date with their files, and keeps their mappings.
class Loader {
 public:
  /// `directory` is where the index's shards are.
  Loader(Index& index, const UniqueFd& directory, const Limits& limits)
      : index_(index), directory_(directory), limits_(limits) {}

  struct Loaded {
    bool values_changed = false;
    bool has_its_name = false;  ///< Still, at the end of the read.
  };

  /// Reads through `file`. On an error the shard is left as it was.
  Result<Loaded> Load(TrackedShard& shard, const UniqueFd& file, Indexing::From from);
  /// Maps all that has been indexed, if it can.
  static void Map(TrackedShard& shard, const UniqueFd& file);
  static void Unmap(TrackedShard& shard) { shard.mapping = {}; }

  enum class ReadResult {
    kUnchanged,
    kValuesChanged,
    kOutgrown,   ///< It has new entries, or no mapping. Nothing was read.
    kTruncated,  ///< Nothing was read, and the mapping is gone.
  };

  /// The hot path: reads the values through the shard's mapping.
  ReadResult ReadMapped(TrackedShard& shard);
  /// The same for only some of its entries.
  ReadResult ReadMapped(TrackedShard& shard, std::span<const std::uint32_t> entries);
  /// Checks only whether the shard has new entries.
  static ReadResult CheckMapped(TrackedShard& shard);

 private:
  struct Change {
    double* target;
    std::uint64_t bits;
    std::uint32_t offset;

    /// A cut zeroes a value from some byte to its last, which can only lower its bit pattern.
    bool may_be_zeroed() const {
      return bits < std::bit_cast<std::uint64_t>(*target) && std::bit_cast<std::array<char, 8>>(bits).back() == 0;
    }
  };
  struct Buffers {
    shard::FileBytes bytes;
    std::vector<Change> changes;
  };

  /// One set for each thread, however many directories it reads.
  static Buffers& ThreadBuffers();
  template <typename LoadBits>
  void FindChanges(TrackedShard& shard, LoadBits load);
  bool ApplyChanges(TrackedShard& shard);
  /// `find` is given what loads a value from the mapping.
  template <typename Find>
  ReadResult ReadMappedBy(TrackedShard& shard, Find find);
  /// Checks the changes that were found through the mapping, and applies them. It needs the mapping's guard.
  ReadResult ConfirmChanges(TrackedShard& shard);
  Result<Loaded> TryLoad(TrackedShard& shard, const UniqueFd& file, Indexing::From from);

  Index& index_;
  const UniqueFd& directory_;
  const Limits& limits_;
  shard::FileBytes& bytes_ = ThreadBuffers().bytes;
  std::vector<Change>& changes_ = ThreadBuffers().changes;
};

}  // namespace multiproc::store
