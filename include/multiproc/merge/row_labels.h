#pragma once

#include <string>

#include "multiproc/base/label_renamer.h"
#include "multiproc/merge/rules.h"
#include "multiproc/snapshot/key.h"

namespace multiproc::merge {

/// Gives the labels of the row that each of a metric's entries goes to.
class RowLabels {
 public:
  RowLabels(const snapshot::Metric& metric, const Policy& policy);

  /// For only the metric's `new_keys` from `first` on.
  RowLabels(const snapshot::Metric& metric, const Policy& policy, std::size_t first);

  /// Whether every label's name is legacy and stays as it is. Only then does a series' row not depend on the others.
  bool is_plain() const { return renamer_.is_plain(); }

  /// `writer` is given for gauges that keep writers apart.
  Labels Of(const Labels& stored, const std::string* writer = nullptr) const;

 private:
  Labels Kept(Labels labels) const;

  const Policy& policy_;
  bool drops_ = policy_.drop_labels || policy_.MaySet(&Rule::drop_labels);
  LabelRenamer renamer_;
};

}  // namespace multiproc::merge
