#pragma once

#include "multiproc/base/exact_sum.h"
#include "multiproc/shard/name.h"

namespace multiproc::merge {

/// Merges gauge values by a multiprocess mode, with a result that does not depend on their order.
/// `all` merges by max, for when its writers cannot be kept apart.
class Folding {
 public:
  explicit Folding(shard::Fold fold) : fold_(fold) {}

  void Add(double value, double timestamp = 0);

  bool empty() const { return empty_; }
  double value() const { return fold_ == shard::Fold::kSum ? sum_.Value() : value_; }
  double timestamp() const { return timestamp_; }

 private:
  shard::Fold fold_;
  bool empty_ = true;
  double value_ = 0;
  double timestamp_ = 0;
  ExactSum sum_;
};

}  // namespace multiproc::merge
