#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/merge/gauge_plan.h"

namespace multiproc::merge {

/// A metric, merged over the writers of one rank. Its buckets are not cumulative.
struct RankFamily {
  struct Route {
    std::uint32_t slot;
    std::uint32_t cell;
  };

  const store::Metric* metric = nullptr;
  rules::Policy policy;
  Table table;
  bool clipped = false;  ///< Over its capacity, so that some entries were never indexed.

  std::optional<GaugePlan> gauge;
  std::vector<Route> routes;  ///< For the other types.
  std::uint64_t planned_version = 0;

  /// A gauge's mode in force.
  shard::Mode mode() const { return gauge ? gauge->mode() : shard::Mode(); }
  /// The shard whose word counts in a conflict.
  const store::Shard& Leader() const;
  const store::Shard& Newest() const;
};

/// Merges the writers of one directory.
class RankMerge final : public Party {
 public:
  using Families = std::map<store::Catalog::MetricId, RankFamily>;

  RankMerge(store::Directory& directory, const rules::RuleSet& rules) : directory_(directory), rules_(rules) {}

  /// Follows the directory's structure. Call after each refresh, before anything else.
  void Plan();
  /// Computes the values. `now`, in Unix seconds, is what `max_age` goes by.
  void Evaluate(double now);

  double Weight(const std::string& metric) const override;
  double Value(const std::string& metric, std::string_view identity) const override;

  /// By exposed name.
  const RankFamily* Find(const std::string& name) const;
  const Families& families() const { return families_; }
  const store::Directory& directory() const { return directory_; }
  const Election& election() const { return election_; }
  /// Changes whenever `Plan` has had anything to do.
  std::uint64_t version() const { return version_; }

 private:
  class Engine;
  /// What a name in `weighted_by` stands for.
  struct Measure {
    const RankFamily* family = nullptr;
    bool by_sum = false;  ///< Otherwise a summary or a histogram weighs its count.
  };

  void FollowCatalog();
  void PlanFamily(RankFamily& family);
  Measure FindMeasure(const std::string& name) const;
  /// What the writers that are not dead hold of it; with `writer`, that one alone.
  double Held(const Measure& measure, const std::string* writer) const;

  store::Directory& directory_;
  const rules::RuleSet& rules_;
  Families families_;
  boost::unordered_flat_map<std::string, const RankFamily*, std::hash<std::string>> by_name_;
  const store::Metric* marker_ = nullptr;
  std::vector<const store::Metric*> engine_gauges_;
  Election election_;
  std::uint64_t directory_version_ = 0;
  std::uint64_t version_ = 0;
  std::pair<std::uint64_t, std::uint64_t> evaluated_;  ///< At which `version_`, and which of the directory's writes.
  double now_ = 0;
};

}  // namespace multiproc::merge
