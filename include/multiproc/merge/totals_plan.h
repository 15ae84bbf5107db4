#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "multiproc/merge/fold.h"
#include "multiproc/merge/rules.h"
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

/// Counts once the rows that differ only in their replica labels. Each group is shown under the labels of its first
/// replica. A gauge has that one's value, and a total has the highest of any, which can never fall.
class ReplicaPlan {
 public:
  /// Whether the family has a rule that calls for one.
  static bool Applies(const Policy& policy);
  /// `live` says which rows of `all` a writer that is not dead has. It keeps the `previous` layout if it can.
  ReplicaPlan(SharedLayout all, const std::vector<bool>& live, const Policy& policy, const SharedLayout& previous);

  /// From the values of `all` to those of `layout`. The times may be empty.
  void EvaluateGauge(Table all, std::span<double> values, std::span<double> times) const;
  /// Likewise. Returns the rows in which a replica that only dead writers have is ahead, and hides the live counts.
  std::vector<Labels> EvaluateTotals(std::span<const double> all, std::span<double> values) const;

  /// Wants all the replicas of a series if `wants`, which must outlast it, wants one.
  CellFilter Widen(const CellFilter& wants) const;
  /// The row of `layout` that stands for a replica with these labels. Null if none does.
  const Row* RowFor(const Labels& labels) const;
  /// From a trace of `all` to one of `layout`.
  Trace Fold(Trace all) const;

  const SharedLayout& layout() const { return layout_; }
  /// The labels in which some live replicas differ.
  const std::set<std::string>& varying() const { return varying_; }

 private:
  struct Replica {
    const Row* row;
    bool live;
  };

  void NoteVarying(std::span<const Replica> group);
  /// The place of the group that has a row with these labels.
  std::optional<std::size_t> GroupOf(const Labels& labels) const;

  SharedLayout all_;
  SharedLayout layout_;
  std::vector<std::vector<Replica>> groups_;  ///< For each row of `layout_`, in order of preference.
  std::vector<std::uint32_t> group_of_;       ///< For each row of `all_`.
  std::set<std::string> varying_;
};

}  // namespace multiproc::merge
