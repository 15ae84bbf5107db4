#include "multiproc/merge/dead_writers.h"

#include <algorithm>

namespace multiproc::merge {

std::span<const FixedValues::FixedSeries> FixedValues::Update(const snapshot::Metric& metric, Fold fold) {
  if (fold == fold_ && metric.fixed_serial == serial_) return series_;
  const auto is_added = [this](const auto& holder) {
    return holder.second.fixed_since != 0 && holder.second.fixed_since <= serial_;
  };
  if (fold != fold_ || std::cmp_not_equal(std::ranges::count_if(metric.holders, is_added), shards_)) *this = {};
  fold_ = fold;
  for (const auto& [shard, holding] : metric.holders) {
    if (holding.fixed_since > serial_) Add(*shard, holding);
  }
  serial_ = metric.fixed_serial;
  return series_;
}

void FixedValues::Add(const snapshot::Shard& shard, const snapshot::HeldEntries& holding) {
  ++shards_;
  const std::vector<bool> shadowed = FindShadowed(shard.entries, holding.entries);
  for (std::size_t i = 0; i < holding.entries.size(); ++i) {
    if (!shadowed.empty() && shadowed[i]) continue;
    const std::uint32_t entry = holding.entries[i];
    const auto [place, is_new] = places_.try_emplace(&shard.entries.labels(entry), series_.size());
    if (is_new) series_.push_back({&shard, entry, Folding(fold_)});
    series_[place->second].folding.Add(shard.entries.values[entry], shard.entries.timestamp(entry));
  }
}

LastDeadWriters::LastDeadWriters(const snapshot::Metric& metric) {
  for (const auto& [shard, holding] : metric.holders) {
    if (!shard->dead()) continue;
    for (const std::uint32_t entry : holding.entries) {
      Choice& choice = chosen_[shard->entries.slots[entry]];
      const bool is_set = shard->entries.values[entry] != 0;
      if (choice.shard == nullptr || (is_set != choice.is_set ? is_set : IsNewer(*shard, *choice.shard)))
        choice = {shard, is_set};
    }
  }
  for (const auto& [shard, holding] : metric.holders) {
    if (shard->dead()) continue;
    for (const std::uint32_t entry : holding.entries) {
      const auto choice = chosen_.find(shard->entries.slots[entry]);
      if (choice != chosen_.end() && !choice->second.is_set) choice->second.shard = nullptr;
    }
  }
}

}  // namespace multiproc::merge
