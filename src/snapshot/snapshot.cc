#include "multiproc/snapshot/snapshot.h"

#include <algorithm>
#include <numeric>

#include "multiproc/base/result.h"

namespace multiproc::snapshot {

std::vector<bool> FindShadowed(const Entries& entries, std::span<const std::uint32_t> which) {
  const auto series = [&](std::uint32_t entry) { return std::pair(entries.slots[entry], entries.origins[entry]); };
  // Most often the series were first seen in this order.
  if (std::ranges::adjacent_find(which, std::greater_equal(), series) == which.end()) return {};
  std::vector<std::uint32_t> order(which.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::uint32_t i) { return std::pair(series(which[i]), i); });
  std::vector<bool> shadowed;
  for (std::size_t i = 1; i < order.size(); ++i) {
    if (series(which[order[i - 1]]) != series(which[order[i]])) continue;
    shadowed.resize(which.size());
    shadowed[order[i - 1]] = true;
  }
  return shadowed;
}

const Metric* Snapshot::Find(const std::string& name, Type type) const {
  const auto found = metrics.find({name, type});
  return found == metrics.end() ? nullptr : &found->second;
}

const Shard& Snapshot::LeaderOf(const Metric& metric) const {
  CHECK(metric.newest_holder != nullptr);
  const Shard* leader = metric.newest_holder;
  if (leader->liveness == Liveness::kAlive) return *leader;
  ForEachHolderNotDead(metric, [&](const Shard& shard, const HeldEntries& /*holding*/) {
    if (Prevails(shard, *leader)) leader = &shard;
  });
  return *leader;
}

std::vector<const Metric*> FindNamed(const Metrics& metrics, const Names& names) {
  std::set<std::string> stems = names;
  for (const std::string& name : names) {
    stems.emplace(SplitSuffix(name).first);
    if (name.ends_with(kTotal)) stems.emplace(BaseName(name, Type::kCounter));
  }
  std::vector<const Metric*> found;
  for (const std::string& stem : stems) {
    for (auto metric = metrics.lower_bound({stem, Type{}}); metric != metrics.end() && metric->first.first == stem;
         ++metric)
      found.push_back(&metric->second);
  }
  return found;
}

bool HasSet(const Shard& shard, const HeldEntries& holding) {
  return std::ranges::any_of(holding.entries, [&](std::uint32_t entry) { return shard.HasSet(entry); });
}

}  // namespace multiproc::snapshot
