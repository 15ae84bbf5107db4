#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "multiproc/roster/marker.h"

namespace multiproc::roster {

using ShardList = std::vector<const snapshot::Shard*>;

/// What has become of a rank's engines, which its shards may no longer show.
struct EngineHistory {
  struct Engine {
    std::string id;
    std::optional<host::Identity> process;
    /// Its shard was deleted, or another engine came long after it or once it had counted, as when restarts overlap.
    bool may_be_replaced = false;
  };

  std::map<FileId, Engine> running;
  std::map<FileId, Engine> lost;  ///< Those that were seen to die, and that none has made up for.
  /// The shards that were in use when an engine was last seen, with their writers.
  std::map<FileId, std::optional<host::Identity>> companions;
  bool restarted = false;  ///< Every writer is new since the last engine died.
};

/// What one snapshot shows of the engines, in the light of their history.
struct EngineCensus {
  ShardList living;  ///< Not dead. One that only inherited the marker is left out if another has been the engine since.
  ShardList chosen;  ///< Those of them whose values count.
  ShardList dead;
  std::vector<std::string> lost;   ///< The ids of dead ones that are missed.
  std::vector<std::string> ended;  ///< Of dead ones that ran beside the living, but may have been meant to go.
  bool restarted = false;
};

/// Brings `history` up to date. `running_on` are the processes that run on though a shard of theirs was deleted.
EngineCensus TakeCensus(const snapshot::Snapshot& snapshot, const Marker& marker,
                        const std::set<host::Identity>& running_on, EngineHistory& history);

/// Of the shards that may be an engine's, none of which is dead, those that count. The newest come first.
ShardList ChooseEngines(ShardList candidates);

}  // namespace multiproc::roster
