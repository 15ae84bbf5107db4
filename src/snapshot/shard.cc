#include "multiproc/snapshot/shard.h"

#include <algorithm>
#include <numeric>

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

}  // namespace multiproc::snapshot
