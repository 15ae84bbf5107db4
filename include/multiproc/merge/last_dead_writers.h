#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "multiproc/snapshot/metric.h"
#include "multiproc/snapshot/shard.h"

namespace multiproc::merge {

/// For each label set of a gauge, the one dead writer whose value may still be wanted, such as the time of a job's
/// last success. It is the newest that has set it. A fork holds 0 in every gauge that it has not set, so a 0 is chosen
/// only where no other writer, living or dead, has more to say.
class LastDeadWriters {
 public:
  LastDeadWriters() = default;
  explicit LastDeadWriters(const snapshot::Metric& metric);

  /// `shard` must be a dead holder of the gauge.
  bool Has(const snapshot::Shard& shard, std::uint32_t entry) const {
    return chosen_.at(shard.entries.slots[entry]).shard == &shard;
  }

 private:
  struct Choice {
    const snapshot::Shard* shard = nullptr;
    bool is_set = false;
  };

  boost::unordered_flat_map<std::uint32_t, Choice> chosen_;  ///< By slot.
};

}  // namespace multiproc::merge
