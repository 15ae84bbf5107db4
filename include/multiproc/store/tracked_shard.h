#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/file.h"
#include "multiproc/roster/writer.h"
#include "multiproc/snapshot/snapshot.h"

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

/// The shards of a directory, or those of them that have series of one of its label ranks.
struct ShardGroup {
  RankId rank;
  snapshot::Shards shards;
  snapshot::Shards unfixed;
  boost::unordered_flat_map<std::string, Tally> writers;  ///< Each one's shards.
  Tally shard_tally;
  Tally writer_tally;
  std::uint64_t serial = NextSerial();
  std::uint64_t writes = 0;

  /// A shard that changes its state or its liveness leaves, and joins again.
  void Join(const snapshot::Shard& shard) { Count(shard, true); }
  void Leave(const snapshot::Shard& shard) { Count(shard, false); }

 private:
  void Count(const snapshot::Shard& shard, bool add);
};

/// A shard, with what the store needs to keep it current.
struct TrackedShard : snapshot::Shard {
  // The index writes these.
  roster::WriterState writer;
  std::size_t readable = 0;  ///< Entries from here on were lost to damage, and keep their last good values.
  std::size_t metric_count = 0;
  std::vector<ShardGroup*> label_ranks;  ///< Those that it has series of.
  bool has_reduced_keys = false;         ///< It has, or has had, a metric with a `Reduction`.
  bool seen_to_change = false;
  bool in_cached_sum = false;

  Mapping mapping;  ///< The loader's.
  UniqueFd held;    ///< Under `keep_deleted`, while it may be written: the way to it once it has no name.
};

using TrackedShards = boost::unordered_flat_set<TrackedShard*>;

/// Files that were made together lie together: on the disk, in the kernel's caches and then in our memory.
inline void SortByInode(std::vector<TrackedShard*>& shards) {
  std::ranges::sort(shards, {}, [](const TrackedShard* shard) { return shard->file.id.inode; });
}

}  // namespace multiproc::store
