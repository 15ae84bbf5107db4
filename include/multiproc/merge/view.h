#pragma once

#include <map>
#include <span>
#include <vector>

#include "multiproc/base/limits.h"
#include "multiproc/merge/view_family.h"

namespace multiproc::merge {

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
  /// Changes with anything but the values.
  std::uint64_t serial() const { return serial_; }

 private:
  void PlanFamilies();
  void ApplyLimits();

  Selector selector_;
  ViewOptions options_;
  std::vector<MergedRank> ranks_;  ///< What the families' members point to.
  std::map<std::pair<std::string, Type>, ViewFamily> families_;
  std::vector<ViewFamily*> shown_;
  std::vector<Table> tables_;
  std::vector<Exclusion> exclusions_;
  std::size_t series_ = 0;
  std::uint64_t serial_ = NextSerial();
};

}  // namespace multiproc::merge
