#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "multiproc/merge/rules.h"
#include "multiproc/merge/trace.h"

namespace multiproc::merge {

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
