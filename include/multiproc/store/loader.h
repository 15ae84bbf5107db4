#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "multiproc/base/limits.h"
#include "multiproc/store/directory.h"
#include "multiproc/store/file_bytes.h"

namespace multiproc::store {

/// Brings a shard's entries and values up to date with its file.
class Loader {
 public:
  void SetLimits(const Limits& limits) { limits_ = limits; }

  /// Through `file`: indexes what is new, or all of it if `from_start`, and reads the values.
  /// On an error the shard is left as it was.
  Status Load(Shard& shard, const UniqueFd& file, bool from_start);

  enum class Outcome { kRead, kNeedsLoad, kNeedsReload };

  /// The hot path: reads the values through the shard's mapping.
  Outcome ReadMapped(Shard& shard);
  /// Checks only whether the shard has new entries.
  static Outcome CheckMapped(Shard& shard);

 private:
  struct Change {
    double* target;
    std::uint64_t bits;
    std::uint32_t offset;

    /// Zeroing can only lower a value's bit pattern.
    bool may_be_zeroed() const { return bits < std::bit_cast<std::uint64_t>(*target); }
  };

  template <typename LoadBits>
  void FindChanges(Shard& shard, LoadBits load);
  void ApplyChanges(Shard& shard);
  Result<bool> TryLoad(Shard& shard, const UniqueFd& file, bool from_start);

  Limits limits_;
  FileBytes bytes_;
  std::vector<std::uint64_t> read_;
  std::vector<Change> changes_;
};

}  // namespace multiproc::store
