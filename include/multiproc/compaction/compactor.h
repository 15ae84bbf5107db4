#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "multiproc/compaction/plan.h"
#include "multiproc/config/config.h"

namespace multiproc::compaction {

struct RunOptions {
  bool dry_run = false;
  std::stop_token stop;
  /// Steps done, and steps in all.
  std::function<void(std::size_t, std::size_t)> progress = [](std::size_t, std::size_t) {};
};

struct Summary {
  std::size_t folded = 0;
  std::size_t removed = 0;
  std::size_t archives_written = 0;
  std::size_t archives_created = 0;
  std::int64_t bytes_freed = 0;
  Reasons left_alone;
  std::vector<std::string> untrusted;  ///< Directories passed over for their owner, as "path (owner)".
  std::vector<std::string> errors;     ///< Each cost a batch or a directory its turn; none changed a number.

  std::size_t files_freed() const { return folded + removed - archives_created; }
};

/// Folds the shards of dead writers into archives, by the protocol in src/compaction/README.md.
Summary Compact(const config::Config& config, const RunOptions& options);

}  // namespace multiproc::compaction
