#pragma once

#include <span>
#include <vector>

#include "multiproc/merge/rules.h"
#include "multiproc/merge/trace.h"
#include "multiproc/snapshot/snapshot.h"

namespace multiproc::merge {

/// How the cells of a counter, summary or histogram come from a snapshot's totals, until it loses a cell.
class TotalsPlan {
 public:
  /// `header` brings the name, type and help. It keeps the `previous` layout if that has not changed.
  TotalsPlan(const snapshot::Metric& metric, const Policy& policy, TableLayout header, const SharedLayout& previous);

  /// Takes in the cells that the metric has gained. False if it takes a new plan to serve the metric as it is now.
  bool CatchUp(const snapshot::Metric& metric, const Policy& policy);
  void SetHelp(std::string_view help) { layout_ = WithHelp(layout_, help); }

  /// Adds to `values`. A histogram's buckets are not cumulative yet, and it has no count.
  void Evaluate(std::span<const ExactSum> totals, std::span<double> values) const;
  /// For each row, whether a writer that is not dead has it.
  std::vector<bool> FindLiveRows(const snapshot::Snapshot& snapshot, const snapshot::Metric& metric) const;
  /// Sends each shard's entries along the same routes. `values` are from `Evaluate`.
  Trace Explain(const snapshot::Metric& metric, std::span<const double> values, const CellFilter& wants) const;

  const SharedLayout& layout() const { return layout_; }

 private:
  struct Route {
    std::uint32_t slot;
    std::uint32_t cell;
  };

  /// For a layout that has just grown.
  void MoveRoutes();

  std::uint64_t cells_serial_;
  std::size_t new_keys_;  ///< How many of the metric's it covers.
  bool has_plain_labels_ = false;
  SharedLayout layout_;
  std::vector<Route> routes_;
};

}  // namespace multiproc::merge
