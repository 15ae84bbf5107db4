#pragma once

#include <string>

#include "multiproc/model/label_renamer.h"
#include "multiproc/rules/rules.h"
#include "multiproc/snapshot/metric.h"

namespace multiproc::merge {

/// Gives the labels of the row that each of a metric's entries goes to.
class RowLabels {
 public:
  RowLabels(const snapshot::Metric& metric, const rules::Policy& policy);

  /// `writer` is given for gauges that keep writers apart.
  Labels Of(const Labels& stored, const std::string* writer = nullptr) const;

 private:
  Labels Kept(Labels labels) const;

  const rules::Policy& policy_;
  bool drops_;
  LabelRenamer renamer_;
};

}  // namespace multiproc::merge
