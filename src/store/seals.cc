#include "multiproc/store/seals.h"

#include <algorithm>
#include <set>

#include "multiproc/shard/archive.h"

namespace multiproc::store {

void Seals::Add(TrackedShard& shard) {
  if (shard::IsArchive(shard.name)) archives_.insert(&shard);
  if (const auto retirement = shard::ParseRetiredId(shard.name.id)) retired_.emplace(&shard, retirement->batch);
  NoteRead(shard);
}

void Seals::Remove(TrackedShard& shard) {
  retired_.erase(&shard);
  if (archives_.erase(&shard) > 0) changed_ = true;
}

void Seals::NoteRead(TrackedShard& shard) {
  if (archives_.contains(&shard) || retired_.contains(&shard)) changed_ = true;
}

bool Seals::Covers(const std::string& batch) const {
  return !batch.empty() && std::ranges::any_of(retired_, [&](const auto& retired) { return retired.second == batch; });
}

std::vector<std::pair<TrackedShard*, ShardEvent>> Seals::TakeEvents() {
  if (!std::exchange(changed_, false)) return {};
  std::set<std::string> sealed;
  for (const TrackedShard* archive : archives_) sealed.insert(archive->seal);
  std::vector<std::pair<TrackedShard*, ShardEvent>> events;
  for (const auto& [shard, batch] : retired_) {
    const bool is_sealed = sealed.contains(batch);
    if (is_sealed != (shard->state == ShardState::kSuperseded))
      events.emplace_back(shard, is_sealed ? ShardEvent::kSealed : ShardEvent::kUnsealed);
  }
  return events;
}

}  // namespace multiproc::store
