#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "multiproc/base/clock.h"
#include "multiproc/locate/inotify.h"

namespace multiproc::compaction {

/// Follows what others list and delete in the directories of one run. Without inotify it sees nothing.
class WipeWatch {
 public:
  /// Returns the directory's number, for the other calls.
  int Add(const UniqueFd& directory);
  /// Call before removing a name.
  void NoteOwnRemoval(int directory, const std::string& name);
  /// `rm -r` lists a directory, deletes what it listed, and fails if a name has come since. So this waits while someone
  /// may be doing that, for 2 s at most in a whole run. `on_wipe` is called if one of compaction's own names goes.
  void AwaitCalm(int directory, const std::function<void()>& on_wipe);
  /// Whether someone else has deleted that name.
  bool WasDeleted(int directory, const std::string& name);
  /// How many archives and retired shards others have deleted.
  std::size_t CountDeleted(int directory);

 private:
  struct Watched {
    std::set<std::string, std::less<>> own_removals;
    std::set<std::string, std::less<>> deleted;  ///< Of compaction's own names.
    Clock::time_point listed_until;
    Clock::time_point deleted_until;
  };

  void Drain();

  locate::Inotify inotify_;
  std::map<int, Watched> watched_;
  Clock::duration patience_ = std::chrono::seconds(2);
};

}  // namespace multiproc::compaction
