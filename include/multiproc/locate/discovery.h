#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "multiproc/host/host_watch.h"
#include "multiproc/locate/trust.h"

namespace multiproc::locate {

/// A root in which some process is writing shards, itself or in its ranks' directories.
struct FoundService {
  std::string root;                     ///< As we reach it, which may be through /proc.
  uid_t owner = 0;                      ///< Of its shards.
  std::vector<host::Identity> writers;  ///< The oldest first.
};

/// Which services are looked for.
struct Search {
  /// For the command line of a writer, of an ancestor of one, or of a fork of one.
  std::string glob = "*";
  /// Writers that count as matching, though they may have changed their titles since they did.
  std::set<host::Identity> matched;
  pid_t ancestor = 0;  ///< If it is not 0, only this process and its descendants count.
  Owners owners = AnyOwner();
};

/// By root. No path is touched for shards that do not belong to the `owners`: those are named in `passed_over`, as
/// "path (owner)".
std::vector<FoundService> FindServices(const host::ProcessTable& table, const Search& search,
                                       std::vector<std::string>& passed_over);

/// What the latest table shows to a layout that discovers its root.
struct Discovered {
  std::vector<std::string> roots;
  std::vector<std::string> untrusted;
  std::vector<std::string> hidden_users;  ///< Trusted ones, whose processes cannot be looked into.

  std::set<FileId> named;  ///< The directories that processes which have loaded the client were started with.

  bool operator==(const Discovered&) const = default;
};

/// Keeps that current. Safe from any thread.
class Discovery {
 public:
  /// `followed` is the root being served, if any. A daemon's ways through /proc have to outlast their processes.
  Discovered Update(const Layout& layout, const std::shared_ptr<const host::ProcessTable>& table,
                    const std::string& followed, bool is_daemon);

 private:
  std::string KeepWayTo(const std::string& root);

  std::mutex mutex_;
  Layout layout_;
  Clock::time_point table_;
  Discovered found_;
  std::set<host::Identity> matched_;

  std::map<std::string, UniqueFd> ways_;  ///< For each root that is reached through /proc, the top of its file tree.
};

}  // namespace multiproc::locate
