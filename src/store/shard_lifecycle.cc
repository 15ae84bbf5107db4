#include "multiproc/store/shard_lifecycle.h"

#include <algorithm>
#include <set>

#include "multiproc/shard/archive.h"

namespace multiproc::store {
namespace {

std::optional<ShardStep> AfterProbe(ShardState state, bool closed) {
  using enum ShardState;
  const ShardState next = closed ? kFrozen : kActive;
  switch (state) {
    case kNew:
    case kChanged:
      return ShardStep{next, ShardAction::kReadWhole};
    case kReplaced:
      return ShardStep{next, ShardAction::kReadAfresh};
    case kActive:
    case kActiveOpened:
      // Its writer's last values must be in before it freezes.
      return ShardStep{next, closed ? ShardAction::kReadRest : ShardAction::kNone};
    case kFrozenOpened:
      return ShardStep{next};
    case kFrozen:
    case kSuperseded:
      break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<ShardStep> NextStep(ShardState state, ShardEvent event) {
  using enum ShardState;
  switch (event) {
    case ShardEvent::kOpened:
      if (state == kActive) return ShardStep{kActiveOpened};
      return ShardStep{state == kFrozen ? kFrozenOpened : state};
    case ShardEvent::kChanged:
      return ShardStep{NeedsReading(state) ? state : kChanged};
    case ShardEvent::kUnlinked:
      return ShardStep{state == kNew ? kNew : kReplaced};
    case ShardEvent::kFoundOpen:
    case ShardEvent::kFoundClosed:
      return AfterProbe(state, event == ShardEvent::kFoundClosed);
    case ShardEvent::kOutgrown:
      if (state == kActive) return ShardStep{kActive, ShardAction::kReadRest};
      break;
    case ShardEvent::kSealed:
      return ShardStep{kSuperseded, state == kSuperseded ? ShardAction::kNone : ShardAction::kDropEntries};
    case ShardEvent::kUnsealed:
      return ShardStep{state == kSuperseded ? kChanged : state};
  }
  return std::nullopt;
}

bool NeedsReading(ShardState state) {
  return state == ShardState::kNew || state == ShardState::kChanged || state == ShardState::kReplaced;
}

bool NeedsProbe(ShardState state) { return state == ShardState::kActiveOpened || state == ShardState::kFrozenOpened; }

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
