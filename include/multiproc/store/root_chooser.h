#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/file.h"
#include "multiproc/liveness/writer.h"
#include "multiproc/watch/layout.h"

namespace multiproc::store {

/// What a root stands for at present.
struct RootChoice {
  std::string path;                    ///< Empty if a glob has no match that we trust.
  std::vector<std::string> also_live;  ///< Other matches with a live writer.
  std::vector<std::string> stale;      ///< Other matches with none.
  std::vector<std::string> untrusted;  ///< Matches passed over for their owner, as "path (owner)".
};

/// Picks one run from the matches of a glob: the newest with a live writer, else the newest.
class RootChooser {
 public:
  void Configure(const watch::Layout& layout, bool probe);

  /// `current` is the liveliest writer under the present choice. Cheap while nothing changes.
  const RootChoice& Choose(liveness::State current);
  const RootChoice& choice() const { return choice_; }

 private:
  struct Run {
    liveness::State state = liveness::State::kDead;
    std::int64_t modified_ns = 0;  ///< Of its latest directory, when it was probed.
    Clock::time_point probed;
    std::string witness;  ///< A shard that was held, to try first.
  };

  bool IsDue(liveness::State current);
  std::vector<std::string> ListMatches();
  liveness::State Probe(const std::string& path, Run& run) const;

  watch::Layout layout_;
  bool probe_ = true;
  RootChoice choice_;
  std::map<std::string, Run> runs_;
  std::int64_t parent_modified_ns_ = 0;
  liveness::State last_state_ = liveness::State::kUnknown;
  bool unsettled_ = true;  ///< The choice could change without a sign in the parent directory.
  Clock::time_point chosen_;
};

}  // namespace multiproc::store
