#pragma once

#include <map>
#include <span>
#include <vector>

#include "multiproc/base/limits.h"
#include "multiproc/merge/view_family.h"

namespace multiproc::merge {

/// A set of ranks as one exposition.
class View {
 public:
  /// The ranks must have been planned. Does nothing unless one of them has changed.
  void Plan(std::span<RankMerge* const> ranks, const Labelling& labelling, const Limits& limits);
  /// The ranks must have been evaluated.
  void Evaluate();

  /// In order of name.
  const std::vector<const Table*>& tables() const { return tables_; }
  const std::vector<ViewFamily*>& families() const { return shown_; }
  const std::vector<Exclusion>& exclusions() const { return exclusions_; }
  std::size_t series() const { return series_; }
  /// Changes whenever `Plan` has had anything to do.
  std::uint64_t version() const { return version_; }

 private:
  void ApplyLimits(const Limits& limits);

  std::vector<std::pair<std::uint64_t, watch::Rank>> planned_for_;
  bool planned_with_launcher_ = false;
  std::map<std::pair<std::string, shard::Type>, ViewFamily> families_;
  std::vector<ViewFamily*> shown_;
  std::vector<const Table*> tables_;
  std::vector<Exclusion> exclusions_;
  std::size_t series_ = 0;
  std::uint64_t version_ = 0;
};

}  // namespace multiproc::merge
