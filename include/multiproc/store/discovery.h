#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "multiproc/process/scanner.h"
#include "multiproc/watch/trust.h"

namespace multiproc::store {

/// A root in which some process is writing shards, itself or in its ranks' directories.
struct FoundService {
  std::string root;                        ///< As we reach it, which may be through /proc.
  uid_t owner = 0;                         ///< Of its shards.
  std::vector<process::Identity> writers;  ///< The oldest first.
};

/// The services that have a writer or an ancestor of one whose command line matches `glob`, by root. No path is touched
/// for shards that do not belong to `owners`: those are named in `passed_over`, as "path (owner)".
std::vector<FoundService> FindServices(const process::HostScan& scan, const std::string& glob,
                                       const watch::Owners& owners, std::vector<std::string>& passed_over);

/// What the latest scan shows to a layout that discovers its root.
struct Discovered {
  std::vector<std::string> roots;
  std::vector<std::string> untrusted;
  std::vector<std::string> hidden_users;  ///< Trusted ones, whose processes cannot be looked into.

  bool operator==(const Discovered&) const = default;
};

/// Keeps that current, with as few scans as will do. Safe from any thread.
class Discovery {
 public:
  struct Request {
    const watch::Layout& layout;
    process::Scanner& scanner;
    Clock::time_point now;
    bool may_wait = false;     ///< For the first scan.
    bool has_service = false;  ///< A live one is being followed.
  };

  Discovered Update(const Request& request);

 private:
  std::mutex mutex_;
  watch::Layout layout_;
  std::uint64_t scan_ = 0;
  Clock::time_point asked_;
  Discovered found_;
};

}  // namespace multiproc::store
