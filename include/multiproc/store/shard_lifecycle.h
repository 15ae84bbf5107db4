#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "multiproc/snapshot/shard.h"
#include "multiproc/store/tracked_shard.h"

namespace multiproc::store {

// How a shard goes from state to state. src/store/README.md has a drawing.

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

/// Which of a directory's retired shards its archives already count. See `shard/archive.h`.
class Seals {
 public:
  void Add(TrackedShard& shard);
  void Remove(TrackedShard& shard);
  /// The shard has been read, which may have changed its seal or given it entries.
  void NoteRead(TrackedShard& shard);

  /// `kSealed` or `kUnsealed`, for each shard whose state the seals contradict.
  std::vector<std::pair<TrackedShard*, ShardEvent>> TakeEvents();

  /// Whether a retired shard of that batch is here.
  bool Covers(const std::string& batch) const;
  const TrackedShards& archives() const { return archives_; }

 private:
  TrackedShards archives_;
  boost::unordered_flat_map<TrackedShard*, std::string> retired_;  ///< Each with its batch.
  bool changed_ = false;
};

}  // namespace multiproc::store
