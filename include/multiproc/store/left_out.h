#pragma once

#include "multiproc/base/distinct_count.h"
#include "multiproc/snapshot/key.h"

namespace multiproc::store {

/// What is kept of a metric that is left out: enough to tell when it would fit.
struct LeftOut {
  snapshot::KeyForm form;
  snapshot::Key stub;
  DistinctCount cells;
  std::size_t cells_once_held = 0;  ///< It has at least as many.
  std::size_t keys_seen = 0;
  std::size_t bytes_seen = 0;   ///< What those keys would have cost.
  bool over_own_limit = false;  ///< No room elsewhere would help.
  int retries = 0;

  /// Notes a key that is not held. `key_cost` is without the labels'.
  void Note(const Labels& labels, Part part, double bound, std::size_t key_cost);
  /// For when it may have become smaller.
  void Forget();
};

/// Never 0.
std::uint64_t HashOf(const Labels& labels);

}  // namespace multiproc::store
