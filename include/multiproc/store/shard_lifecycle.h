#pragma once

#include <cstdint>
#include <optional>

#include "multiproc/snapshot/shard.h"

/// How a shard goes from state to state. docs/architecture.md has a drawing.
namespace multiproc::store {

using snapshot::ShardState;

enum class ShardEvent : std::uint8_t {
  kOpened,       ///< Someone opened it, who may be a new writer.
  kChanged,      ///< It was written, resized, closed or moved; or reading it failed.
  kUnlinked,     ///< A name of it was removed.
  kFoundOpen,    ///< A probe could not rule out a writer.
  kFoundClosed,  ///< A probe ruled one out, and an event will announce the next.
  kOutgrown,     ///< It has entries that its mapping does not cover, or it has no mapping.
  kSealed,       ///< An archive now counts it.
  kUnsealed,     ///< No archive does.
};

/// What must succeed before the next state is entered.
enum class ShardAction : std::uint8_t {
  kNone,
  kReadRest,    ///< Read its values, and index any new entries.
  kReadWhole,   ///< Index it from the start.
  kReadAfresh,  ///< The same, keeping no old value.
  kDropEntries,
};

struct ShardStep {
  ShardState next = ShardState::kNew;
  ShardAction action = ShardAction::kNone;

  bool operator==(const ShardStep&) const = default;
};

/// Nothing if the event cannot happen in that state.
std::optional<ShardStep> NextStep(ShardState state, ShardEvent event);

/// Whether the next refresh of any depth must probe it and read it.
bool NeedsReading(ShardState state);
/// Whether the next refresh that is to be served must probe it.
bool NeedsProbe(ShardState state);

}  // namespace multiproc::store
