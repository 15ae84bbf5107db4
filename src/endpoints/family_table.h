#pragma once

#include <vector>

#include <prometheus/metric_family.h>

#include "multiproc/base/table.h"

namespace multiproc::endpoints {

/// One of prometheus-cpp's families as a table, so that our encoder writes it in every format.
class FamilyTable {
 public:
  void Update(const prometheus::MetricFamily& family);
  Table table() const { return {layout_.get(), values_}; }

 private:
  void LayOut(const prometheus::MetricFamily& family);

  SharedLayout layout_;
  std::vector<double> values_;
  std::vector<std::vector<prometheus::ClientMetric::Label>> label_sets_;
  std::vector<std::uint32_t> row_of_;
};

}  // namespace multiproc::endpoints
