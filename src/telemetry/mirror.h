#pragma once

#include <vector>

#include <prometheus/metric_family.h>

#include "multiproc/merge/table.h"

namespace multiproc::telemetry {

/// One of prometheus-cpp's families as a table, so that our encoder writes it in every format.
class Mirror {
 public:
  void Update(const prometheus::MetricFamily& family);
  const merge::Table& table() const { return table_; }

 private:
  void LayOut(const prometheus::MetricFamily& family);

  merge::Table table_;
  std::vector<std::vector<prometheus::ClientMetric::Label>> label_sets_;
  std::vector<std::uint32_t> row_of_;
};

}  // namespace multiproc::telemetry
