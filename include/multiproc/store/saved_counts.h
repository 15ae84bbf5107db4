#pragma once

#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/file.h"
#include "multiproc/host/process.h"

namespace multiproc::store {

/// What one daemon leaves for the next, so that no total falls in between.

struct SavedShard {
  enum class SavedAs : std::uint8_t {
    kPresent,  ///< In the directory. Without entries, it only shows which run this is.
    kDamaged,  ///< In the directory, and some of its entries are last good values.
    kDeleted,
  };
  struct SavedEntry {
    std::uint32_t key = 0;  ///< Its place in the directory's `keys`.
    std::uint32_t offset = 0;
    double value = 0;
  };

  SavedAs kind = SavedAs::kPresent;
  std::string name;
  FileId file;
  std::int64_t modified_ns = 0;
  std::optional<host::Identity> writer;
  std::vector<SavedEntry> entries;
};

struct SavedDirectory {
  FileId file;
  std::vector<std::string> keys;
  std::vector<SavedShard> shards;
  std::vector<host::Identity> masters;  ///< As in `DeletionLog`.
};

using SavedCounts = std::vector<SavedDirectory>;

/// How much more may be saved, in bytes.
struct SavingRoom {
  std::size_t for_kept = 0;     ///< What is on no disk.
  std::size_t for_present = 0;  ///< Copies of shards, in case they are deleted while no daemon runs.
  bool is_last = false;         ///< The daemon is stopping. Otherwise only directories that lose shards are copied.
  bool lacks_kept = false;      ///< Set if something that is on no disk did not fit.
};

}  // namespace multiproc::store
