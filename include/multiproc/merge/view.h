#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include <boost/dynamic_bitset.hpp>

#include "multiproc/base/labels.h"
#include "multiproc/base/limits.h"
#include "multiproc/merge/merged_rank.h"

namespace multiproc::merge {

/// One rank's part in a family.
struct Member {
  const MergedRank* rank = nullptr;
  const RankFamily* family = nullptr;
};

/// A family that would make the exposition invalid or too large.
struct Exclusion {
  enum class Reason { kTypeConflict, kNameCollision, kLimit };

  Reason reason = Reason::kTypeConflict;
  std::string name;
  Type type = Type::kGauge;
  std::string rival;  ///< For a conflict or a collision: the family that was kept.
  Type rival_type = Type::kGauge;
  Limit limit = Limit::kSeries;
  std::size_t series = 0;
  std::vector<Member> members;
};

/// The families of some ranks that can stand together in one exposition.
struct FamilyChoice {
  std::vector<std::vector<Member>> families;  ///< By name; each in the order of the ranks.
  std::vector<Exclusion> exclusions;
};

/// The root, if it lies beside ranks and holds only zeros: it is then a launcher's, which declares the server's
/// metrics and serves nothing. Else null.
const MergedRank* FindLauncher(std::span<const MergedRank> ranks);

/// Dropped families are in neither list, nor are the launcher's. With `combine`, those of its families that no rank
/// has are kept, as they can distort nothing.
FamilyChoice ChooseFamilies(std::span<const MergedRank> ranks, bool combine);

/// The member whose word counts where they disagree.
const Member& Leading(std::span<const Member> members);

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
  /// Finds the rows that have ended in every rank. Returns whether that changes `size`.
  bool FindEnded();
  void Evaluate();
  /// After `Evaluate`.
  void LeaveOutEnded();

  const TableLayout& layout() const { return *layout_; }
  /// How many of its series have not ended. The limits go by this, as it needs no values.
  std::size_t size() const { return layout_->cells - ended_cells_; }
  /// How many of those have a value. Not for the combined view.
  std::size_t CountServed() const;
  /// As of the last `Evaluate`.
  Table table() const { return {layout_.get(), values_}; }
  const std::vector<Member>& members() const { return members_; }
  const Across& across() const { return across_; }
  /// For one row of a gauge, which rules with label matchers may set apart.
  const Across& across(std::size_t row) const { return row_across_.empty() ? across_ : *row_across_[row]; }
  /// Whether a rank's series with these labels goes into this view.
  bool Takes(RankId rank, const Labels& labels) const;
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
  bool Omits(const Policy& policy) const;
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
  /// If a member has a `max_age`: where each row of each member goes, and the rows here that have not ended.
  std::vector<std::pair<MemberRow, std::uint32_t>> row_routes_;
  boost::dynamic_bitset<> lasting_;
  std::size_t ended_cells_ = 0;
  std::vector<double> values_;
  std::vector<double> served_;  ///< The last values of a counter, summary or histogram.
};

/// Which view: all ranks side by side, all merged, or one alone.
struct Selector {
  enum class Kind { kRanks, kCombined, kSingle };

  Kind kind = Kind::kRanks;
  RankId rank;  ///< For kSingle.

  auto operator<=>(const Selector&) const = default;
};

struct ViewOptions {
  std::string rank_label = "dp";
  Labels constants;
  Limits limits;
  /// The label that ranks came from, which they are given back. Empty if they are to have `rank_label`.
  std::string label_of_ranks;
  bool keeps_ended = false;  ///< For what is computed from the view, so that no total falls and no setting is lost.

  bool operator==(const ViewOptions&) const = default;
};

/// Merged ranks as one exposition. It keeps its plans and the totals that it last gave, so use one for each stream of
/// scrapes. For one thread at a time.
class View {
 public:
  explicit View(const Selector& selector = {}) : selector_(selector) {}
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  /// Works out the rows and exclusions. `ranks` are in order; it keeps a copy of those that it shows.
  void Plan(std::span<const MergedRank> ranks, const ViewOptions& options);
  /// The same, and then the values. The tables are in order of name, and last until the view
  /// is given other ranks.
  Tables Merge(std::span<const MergedRank> ranks, const ViewOptions& options);

  const std::vector<ViewFamily*>& families() const { return shown_; }
  const std::vector<Exclusion>& exclusions() const { return exclusions_; }
  std::size_t series() const { return series_; }

 private:
  void PlanFamilies();
  /// Chooses what is shown from `families_`.
  void ApplyLimits();

  Selector selector_;
  ViewOptions options_;
  std::vector<MergedRank> ranks_;  ///< What the families' members point to.
  std::map<std::pair<std::string, Type>, ViewFamily> families_;
  std::vector<ViewFamily*> shown_;
  std::vector<Table> tables_;
  std::vector<Exclusion> exclusions_;
  std::size_t ranks_exclusions_ = 0;  ///< How many of those come before `ApplyLimits` adds its own.
  std::size_t series_ = 0;
};

}  // namespace multiproc::merge
