#include "multiproc/roster/marker.h"

#include <ranges>

#include "multiproc/shard/format.h"

namespace multiproc::roster {

using snapshot::HeldEntries;
using snapshot::Metric;
using snapshot::Shard;
using snapshot::Snapshot;

const Metric* Marker::In(const snapshot::Metrics& metrics) const {
  for (const std::string& name : names_) {
    if (const auto found = metrics.find({name, Type::kGauge}); found != metrics.end()) return &found->second;
  }
  return nullptr;
}

std::vector<const Shard*> Marker::Declarers(const Snapshot& snapshot) const {
  const Metric* metric = In(snapshot.metrics);
  if (metric == nullptr) return {};
  const auto shards = metric->holders | std::views::keys;
  return {shards.begin(), shards.end()};
}

std::vector<const Shard*> Marker::Setters(const Snapshot& snapshot, bool with_fixed) const {
  std::vector<const Shard*> setters;
  const auto add = [&](const Shard& shard, const HeldEntries& held) {
    if (HasSet(shard, held)) setters.push_back(&shard);
  };
  if (const Metric* metric = In(snapshot.metrics); metric != nullptr && with_fixed) {
    for (const auto& [shard, held] : metric->holders) add(*shard, held);
  } else if (metric != nullptr) {
    snapshot.ForEachUnfixedHolder(*metric, add);
  }
  return setters;
}

std::optional<bool> Marker::IsSetIn(shard::Bytes& bytes, std::uint32_t end) const {
  std::optional<bool> set;
  shard::Walk(bytes, {.end = end}, shard::DetectWidth(bytes, end), end, [&](const shard::Entry& entry) {
    const auto key = shard::ParseKey(entry.key, Type::kGauge);
    if (key && Is(key->metric)) set = set.value_or(false) || entry.value != 0;
  });
  return set;
}

bool Marker::IsOverLimit(const Snapshot& snapshot) const {
  const Metric* metric = In(snapshot.metrics);
  return metric != nullptr && metric->overflow;
}

bool Marker::IsSetWithout(const std::string& label, const Snapshot& snapshot) const {
  const Metric* metric = In(snapshot.metrics);
  if (metric == nullptr || metric->overflow) return false;
  bool found = false;
  snapshot.ForEachHolderNotDead(*metric, [&](const Shard& shard, const HeldEntries& held) {
    for (const std::uint32_t entry : held.entries)
      found = found || (shard.HasSet(entry) && shard.entries.labels(entry).Find(label).value_or("").empty());
  });
  return found;
}

void Marker::AddWriterLabels(const Snapshot& snapshot, const std::string& rank_label, WriterLabels& writers) const {
  const Metric* metric = In(snapshot.metrics);
  if (metric == nullptr || metric->overflow) return;
  const auto is_other = [&](Label label) {
    return label.name != rank_label && std::ranges::count(replica_labels_, label.name) == 0;
  };
  for (const auto& [shard, held] : metric->holders) {
    for (const std::uint32_t entry : held.entries) {
      const Labels labels = shard->entries.labels(entry).Without(is_other).With(snapshot.rank_labels);
      std::optional<Labels>& known = writers.try_emplace(shard->name.id, labels).first->second;
      if (known != labels) known.reset();
    }
  }
}

}  // namespace multiproc::roster
