#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "multiproc/merge/measures.h"

namespace multiproc::merge {

/// Divides the merge of a directory into the ranks that its rank label names. A rank's series lose that label, as if
/// it had a directory of its own, and those that have no rank are the root's. For one thread at a time.
class RankSplitter {
 public:
  /// `whole` is the merge of `snapshot`. The ranks are in order, after the root; with `only`, there is one at most.
  std::vector<MergedRank> Split(const snapshot::Snapshot& snapshot, const MergedRank& whole,
                                std::optional<RankId> only);

 private:
  /// One rank's rows of a family.
  struct Slice {
    SharedLayout layout;
    std::vector<std::uint32_t> sources;  ///< For each cell, the family's. Empty if the layout is the family's own.
  };
  struct Slices {
    SharedLayout of;
    std::map<RankId, Slice> by_rank;
    std::string stray_label_value;
  };
  struct Part {
    std::shared_ptr<const RankPlan> plan;
    std::vector<std::pair<const RankFamily*, const Slice*>> sources;  ///< For each of its families.
    Measures measures;
    Tally shards;
    Tally writers;
    std::shared_ptr<const RankValues> values;
    std::weak_ptr<const RankValues> values_from;
  };

  void Plan(const snapshot::Snapshot& snapshot, const MergedRank& whole);
  static Slices Divide(const SharedLayout& layout, const RankLabel& label, const Slices& previous);
  static void SetEngines(const snapshot::Snapshot& snapshot, Engines engines, Part& part);
  static void Evaluate(const snapshot::Snapshot& snapshot, const MergedRank& whole, RankId rank, Part& part);

  std::shared_ptr<const RankPlan> whole_;
  std::map<std::pair<std::string, Type>, Slices> slices_;
  std::map<RankId, Part> parts_;
};

}  // namespace multiproc::merge
