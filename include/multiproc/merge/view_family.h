#pragma once

#include <span>
#include <string>
#include <vector>

#include "multiproc/base/label_renamer.h"
#include "multiproc/merge/family_choice.h"

namespace multiproc::merge {

/// How a view labels and merges its ranks.
struct Labelling {
  std::string rank_label;  ///< Empty if the view has no ranks to tell apart.
  Labels constants;
  bool combine = false;
  bool restores_label = false;  ///< The ranks came from that label, so the root's series may have it too.

  bool operator==(const Labelling&) const = default;
};

/// One family of a view: its ranks side by side or merged, ready to be encoded.
class ViewFamily {
 public:
  /// Does little unless the members' rows, or their ranks, have changed.
  void Plan(std::vector<Member> members, const Labelling& labelling);
  void Evaluate();

  const TableLayout& layout() const { return *layout_; }
  /// As of the last `Evaluate`.
  Table table() const { return {layout_.get(), values_}; }
  const std::vector<Member>& members() const { return members_; }
  const Across& across() const { return across_; }
  /// For one row of a gauge, which rules with label matchers may set apart.
  const Across& across(std::size_t row) const { return row_across_.empty() ? across_ : *row_across_[row]; }
  /// What each rank brings to a row of a gauge that is combined.
  void GatherShares(std::size_t row, std::vector<Share>& shares) const;

 private:
  struct MemberRow {
    std::uint32_t member;
    std::uint32_t row;
  };

  void LayOut();
  void BuildRows();
  const Across& AcrossFor(const Policy& policy) const;
  Labels LabelsOf(const Row& row, RankId rank, const Policy& policy, const LabelRenamer& renamer) const;
  void KeepServed(const TableLayout& old);
  void EvaluateTotals();

  std::vector<Member> members_;
  std::vector<std::pair<std::uint64_t, RankId>> planned_for_;
  Labelling labelling_;
  Across across_;
  SharedLayout layout_;
  bool shares_layout_ = false;  ///< With its only member, to which the view adds nothing. The next three are empty.
  std::vector<std::vector<std::uint32_t>> cells_;  ///< For each member, where each of its cells goes.
  std::vector<std::vector<MemberRow>> sources_;    ///< For each row of a gauge.
  std::vector<const Across*> row_across_;          ///< Likewise, if they may differ.
  std::vector<double> values_;
  std::vector<double> served_;  ///< The last values of a counter, summary or histogram.
};

}  // namespace multiproc::merge
