#pragma once

#include <memory>

#include "multiproc/health/application.h"
#include "multiproc/health/rank_facts.h"
#include "multiproc/host/scanner.h"

namespace multiproc::health {

/// How one reading may get a scan of the host.
struct ScanAccess {
  host::Scanner& scanner;
  Clock::time_point deadline;                    ///< For all its waits together.
  bool in_background = false;                    ///< Nobody has asked for the reading.
  std::uint64_t number = scanner.next_number();  ///< That of the first scan that shows all that the reading does.
};

/// Knows whether the application of one directory is running, and asks for as few scans as that needs.
class ApplicationWatch {
 public:
  /// Call for every snapshot of the directory.
  void Note(const RankFacts& facts, const FileId& directory);
  /// For when no writer is alive.
  Sighting Look(const FileStatus& directory, const ScanAccess& access, Clock::time_point now);

  /// Whether the directory has been seen with a shard in it.
  bool has_had_shards() const { return has_had_shards_; }

 private:
  Traces traces_;
  std::optional<uid_t> shards_owner_;
  std::int64_t newest_birth_ns_ = 0;
  bool has_had_shards_ = false;
  std::uint64_t needed_scan_ = 0;  ///< The number of the first that can tell. 0 until one is needed.
  std::optional<Sighting> sighting_;
  Clock::time_point asked_;
};

}  // namespace multiproc::health
