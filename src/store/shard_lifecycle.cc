#include "multiproc/store/shard_lifecycle.h"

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

}  // namespace multiproc::store
