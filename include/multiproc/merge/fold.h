#pragma once

#include "multiproc/base/exact_sum.h"
#include "multiproc/base/metric.h"
#include "multiproc/merge/role.h"

namespace multiproc::merge {

/// Merges gauge values by a multiprocess mode, with a result that does not depend on their order.
/// `all` merges by max, for when its writers cannot be kept apart.
class Folding {
 public:
  explicit Folding(Fold fold) : fold_(fold) {}

  void Add(double value, double timestamp = 0);
  /// All that was added to another of the same fold, which must not be empty.
  void Add(const Folding& other);
  /// Whether an input that was added stands behind the result, or why not.
  Role RoleOf(double value, double timestamp = 0) const;

  bool empty() const { return empty_; }
  double value() const { return fold_ == Fold::kSum ? sum_.Value() : value_; }
  double timestamp() const { return timestamp_; }

 private:
  double TimeOf(double timestamp) const { return fold_ == Fold::kMostRecent && timestamp > 0 ? timestamp : 0; }

  Fold fold_;
  bool empty_ = true;
  double value_ = 0;
  double timestamp_ = 0;
  ExactSum sum_;
};

}  // namespace multiproc::merge
