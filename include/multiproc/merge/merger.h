#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "multiproc/merge/view.h"

namespace multiproc::merge {

/// Which view: all ranks side by side, all merged, or one directory alone.
struct Selector {
  enum class Kind { kRanks, kCombined, kSingle };

  Kind kind = Kind::kRanks;
  watch::Rank rank;  ///< For kSingle.

  auto operator<=>(const Selector&) const = default;
};

struct Options {
  rules::RuleSet rules;
  std::string rank_label = "dp";
  Labels constants;
  Limits limits;
};

/// From directories to views. It keeps its plans between scrapes, and does no I/O.
class Merger {
 public:
  void Configure(Options options);

  /// Call after each refresh of the store.
  void Follow(std::span<store::Directory* const> directories);

  /// The view's rows and exclusions, without its values.
  const View& Plan(const Selector& selector);
  /// The view with its values.
  const View& Merge(const Selector& selector, double now);

  /// In the order of the directories. Each is current once a view that shows it has been planned.
  std::span<RankMerge* const> ranks() const { return ranks_; }
  const RankMerge* Find(watch::Rank rank) const;
  const Options& options() const { return options_; }

 private:
  std::span<RankMerge* const> RanksOf(const Selector& selector) const;

  Options options_;
  std::map<std::uint64_t, RankMerge> merges_;  ///< By the directory's serial.
  std::vector<RankMerge*> ranks_;
  std::map<Selector, View> views_;
};

}  // namespace multiproc::merge
