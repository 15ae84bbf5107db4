#include "multiproc/merge/last_dead_writers.h"

namespace multiproc::merge {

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
