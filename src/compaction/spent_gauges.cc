#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "multiproc/compaction/plan.h"
#include "multiproc/merge/dead_writers.h"

namespace multiproc::compaction {
namespace {

using snapshot::Shard;

/// One series, among the holders that have been looked at.
struct SeriesHolders {
  const Shard* best = nullptr;  ///< The dead holder that must stay.
  double best_value = 0;
  bool outlasts_zero = false;  ///< With the value of a holder that is not dead, a 0 changes nothing.
};

/// How dead writers' values enter a series. Nothing if they do not.
std::optional<Fold> FoldOfDead(const merge::Policy& policy, Mode written) {
  const merge::Within within = policy.within_rank ? *policy.within_rank : merge::Within{.mode = written};
  if (policy.dropped() || (!within.engine && within.mode.live)) return std::nullopt;
  // Where several of a writer's series become one, or an engine is chosen, no value can be judged alone.
  const bool is_plain = policy.within_rank && !within.engine && !policy.drop_labels && !policy.replicas;
  return is_plain && within.mode != written ? within.mode.fold : Fold::kAll;
}

class Judge {
 public:
  Judge(const snapshot::Metric& metric, const merge::RankFamily& family) : family_(family), last_dead_(metric) {}

  void Add(const Shard& shard, std::uint32_t entry) {
    const merge::Policy policy = family_.policy.For(shard.entries.labels(entry));
    const std::optional<Fold> fold = FoldOfDead(policy, shard.name.mode);
    const bool is_thinned =
        shard.name.mode.fold == Fold::kAll && policy.thins_dead_writers() && !policy.DropsWithWriters("pid");
    if (!fold || (is_thinned && shard.dead() && !last_dead_.Has(shard, entry))) return;
    const double value = shard.entries.values[entry];
    SeriesHolders& series = series_[shard.entries.slots[entry]];
    const bool can_be_beaten = fold == Fold::kMin || fold == Fold::kMax || (fold == Fold::kSum && value == 0);
    if (shard.evidence != Evidence::kLeaseFree || !can_be_beaten || std::isnan(value)) {
      needed_.insert(&shard);
      // Under max, a 0 is most often that of a fork which never set the gauge.
      series.outlasts_zero = series.outlasts_zero || fold == Fold::kSum || (fold == Fold::kMax && value >= 0);
    } else if (series.best == nullptr || (fold == Fold::kMin ? value < series.best_value : value > series.best_value)) {
      series.best = &shard;
      series.best_value = value;
    }
  }

  snapshot::Shards TakeNeeded() {
    for (const SeriesHolders& series : series_ | std::views::values) {
      if (series.best != nullptr && (series.best_value != 0 || !series.outlasts_zero)) needed_.insert(series.best);
    }
    return std::move(needed_);
  }

 private:
  const merge::RankFamily& family_;
  merge::LastDeadWriters last_dead_;
  std::map<std::uint32_t, SeriesHolders> series_;  ///< By slot.
  snapshot::Shards needed_;
};

}  // namespace

snapshot::Shards FindSpentHolders(const snapshot::Metric& metric, const merge::RankFamily& family,
                                  const merge::RuleSet& rules) {
  if (rules.IsInputToOthers(family.name(), family.policy)) return {};
  std::vector<const Shard*> holders;
  for (const auto& [shard, holding] : metric.holders) holders.push_back(shard);
  std::ranges::sort(holders, [](const Shard* a, const Shard* b) { return IsNewer(*a, *b); });

  // Its entries are not at hand, so only a rule for the whole family can tell.
  if (family.overflow) {
    const bool ignores_dead = family.policy.by_series.empty() && !FoldOfDead(family.policy, family.leader.name.mode);
    return ignores_dead ? snapshot::Shards(holders.begin(), holders.end()) : snapshot::Shards();
  }
  Judge judge(metric, family);
  for (const Shard* shard : holders) {
    for (const std::uint32_t entry : metric.holders.at(shard).entries) judge.Add(*shard, entry);
  }
  const snapshot::Shards needed = judge.TakeNeeded();
  std::erase_if(holders, [&](const Shard* shard) { return needed.contains(shard); });
  return {holders.begin(), holders.end()};
}

}  // namespace multiproc::compaction
