#pragma once

#include <map>
#include <optional>
#include <string>

#include "multiproc/snapshot/snapshot.h"

namespace multiproc::store {

/// Follows the engines of one directory from snapshot to snapshot, so that a death outlasts its shard.
class EngineLog {
 public:
  snapshot::EngineHistory Update(const snapshot::Snapshot& snapshot, const std::string& marker);
  /// The shard has moved to another directory.
  void Forget(const FileId& shard) { engines_.erase(shard); }

 private:
  using Shards = std::vector<const snapshot::Shard*>;

  struct Engine {
    std::string id;
    std::optional<host::Identity> process;
    /// Its shard was deleted, or another engine came long after it or once it had counted, as when restarts overlap.
    bool relieved = false;
  };
  /// The shards in which the marker is set.
  struct Marked {
    Shards not_dead;
    Shards dead;
  };

  void NoteDepartures(const snapshot::Snapshot& snapshot, const Marked& marked);
  void NoteRestart(const snapshot::Snapshot& snapshot);
  void NoteArrivals(const snapshot::Snapshot& snapshot, const Marked& marked, const Shards& engines);
  void NoteWitnesses(const snapshot::Snapshot& snapshot, bool has_engine);
  bool IsWitness(const snapshot::Shard& shard) const;

  std::string marker_;
  std::map<FileId, Engine> engines_;
  std::map<FileId, Engine> lost_;
  /// The shards that were in use when an engine was last seen, with their writers.
  std::map<FileId, std::optional<host::Identity>> witnesses_;
  std::pair<std::uint64_t, bool> witnessed_;  ///< The snapshot's serial, and whether it had an engine.
  bool restarted_ = false;
};

}  // namespace multiproc::store
