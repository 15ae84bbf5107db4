#include "multiproc/store/discovery.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "multiproc/base/users.h"
#include "multiproc/shard/name.h"

namespace multiproc::store {
namespace {

using namespace std::chrono_literals;
using Holder = host::HostScan::Holder;

/// One shard of each directory that a process writes in, the oldest process first.
std::vector<std::pair<const Holder*, FileId>> FindWriting(const host::HostScan& scan) {
  std::map<std::tuple<std::uint64_t, pid_t, std::string>, std::pair<const Holder*, FileId>> by_place;
  for (const auto& [file, holders] : scan.holders) {
    for (const Holder& holder : holders) {
      const std::filesystem::path path = holder.path;
      if (holder.untouched || !shard::ParseName(path.filename().string())) continue;
      by_place.try_emplace({holder.process.start_ticks, holder.process.pid, path.parent_path()}, &holder, file);
    }
  }
  std::vector<std::pair<const Holder*, FileId>> writing;
  writing.reserve(by_place.size());
  for (const auto& [place, shard] : by_place) writing.push_back(shard);
  return writing;
}

/// Empty if there is no way to the shard's directory.
std::string ReachDirectory(const Holder& holder, const FileId& shard) {
  const auto leads_there = [&](const std::string& path) {
    const auto status = StatLink(path);
    return status && status->id == shard;
  };
  if (leads_there(holder.path)) return std::filesystem::path(holder.path).parent_path();
  for (const std::string& way : host::WaysTo(holder.process.pid, holder.path)) {
    if (leads_there(way)) return std::filesystem::path(way).parent_path();
  }
  return "";
}

std::string RootOf(const std::string& directory) {
  std::string root = locate::RootOfRank(directory);
  const auto status = Stat(root);
  return status && S_ISDIR(status->mode) ? root : directory;
}

bool DescendsFrom(pid_t pid, pid_t ancestor) {
  return pid == ancestor || std::ranges::count(host::AncestorsOf(pid), ancestor) > 0;
}

class CommandMatcher {
 public:
  CommandMatcher(const host::HostScan& scan, const Search& search) : scan_(scan), search_(search) {}

  bool MatchesLineage(const host::Identity& writer) {
    if (search_.glob == "*" || search_.matched.contains(writer) || Matches(writer.pid)) return true;
    // A server that gives itself a title leaves its command line with the children that it forked before.
    const auto [first, last] = scan_.forks.equal_range(writer.pid);
    return std::any_of(first, last, [this](const auto& fork) { return Matches(fork.second); }) ||
           std::ranges::any_of(host::AncestorsOf(writer.pid), [this](pid_t ancestor) { return Matches(ancestor); });
  }

 private:
  bool Matches(pid_t pid) {
    const auto [known, is_new] = known_.try_emplace(pid);
    if (is_new) known->second = GlobMatches(search_.glob, host::CommandLineOf(pid));
    return known->second;
  }

  const host::HostScan& scan_;
  const Search& search_;
  std::map<pid_t, bool> known_;
};

}  // namespace

std::vector<FoundService> FindServices(const host::HostScan& scan, const Search& search,
                                       std::vector<std::string>& passed_over) {
  CommandMatcher matcher(scan, search);
  std::map<FileId, FoundService> by_root;
  std::set<std::string> untrusted;
  for (const auto& [holder, shard] : FindWriting(scan)) {
    if (search.ancestor != 0 && !DescendsFrom(holder->process.pid, search.ancestor)) continue;
    if (!IsTrusted(holder->file_owner, search.owners)) {
      const std::string root = locate::RootOfRank(std::filesystem::path(holder->path).parent_path());
      if (matcher.MatchesLineage(holder->process))
        untrusted.insert(fmt::format("{} ({})", root, UserName(holder->file_owner)));
      continue;
    }
    const std::string directory = ReachDirectory(*holder, shard);
    const std::string root = RootOf(directory);
    const auto status = Stat(root);
    if (!status) continue;
    FoundService& service =
        by_root.try_emplace(OpenDirectoryId(status->id), FoundService{root, holder->file_owner}).first->second;
    if (service.writers.empty() || service.writers.back() != holder->process)
      service.writers.push_back(holder->process);
  }
  passed_over.assign(untrusted.begin(), untrusted.end());
  std::vector<FoundService> services;
  for (auto& [id, service] : by_root) {
    if (std::ranges::any_of(service.writers, [&](const auto& writer) { return matcher.MatchesLineage(writer); }))
      services.push_back(std::move(service));
  }
  std::ranges::sort(services, {}, &FoundService::root);
  return services;
}

/// A path through /proc/PID/root ends with that process, though others go on. One through our own descriptor does not.
std::string Discovery::KeepWayTo(const std::string& root) {
  if (!is_daemon_ || !GlobMatches("/proc/*/root/*", root)) return root;
  for (const auto& [way, top] : ways_) {
    if (std::error_code gone; std::filesystem::equivalent(way, root, gone)) return way;
  }
  const std::size_t inner = root.find("/root/") + std::string_view("/root").size();
  auto top = OpenDirectory(root.substr(0, inner));
  if (!top) return root;
  std::string way = fmt::format("/proc/{}/fd/{}{}", ::getpid(), top->get(), root.substr(inner));
  ways_[way] = std::move(*top);
  return way;
}

Discovered Discovery::Update(const Request& request) {
  const std::lock_guard lock(mutex_);
  is_daemon_ = is_daemon_ || request.in_background;
  // No event tells of a new service. While one is followed, a scan can only find it a rival.
  const Clock::duration cost = request.scanner.cost();
  const auto pause = request.has_service ? std::clamp<Clock::duration>(1000 * cost, 4s, 60s)
                                         : std::clamp<Clock::duration>(50 * cost, 500ms, 10s);
  if (request.may_wait && !request.scanner.latest()) {
    asked_ = request.now;
    request.scanner.ScanIfDue(request.now);
  } else if (request.now - asked_ >= pause) {
    asked_ = request.now;
    request.scanner.ScanInBackground();
  }
  const auto scan = request.scanner.latest();
  if (!scan || (scan->number == scan_ && request.layout == layout_)) return found_;
  scan_ = scan->number;
  if (request.layout.discover != layout_.discover) matched_.clear();
  layout_ = request.layout;
  const locate::Owners owners = locate::OwnersOfSibling(layout_, std::nullopt);
  found_ = {};
  const Search search{layout_.discover.value_or("*"), std::exchange(matched_, {}), layout_.command,
                      layout_.command != 0 ? locate::AnyOwner() : owners};
  for (const FoundService& service : FindServices(*scan, search, found_.untrusted)) {
    found_.roots.push_back(KeepWayTo(service.root));
    matched_.insert(service.writers.begin(), service.writers.end());
  }
  std::erase_if(ways_, [&](const auto& way) {
    return way.first != request.followed && std::ranges::count(found_.roots, way.first) == 0;
  });
  for (const host::Interpreter& python : scan->interpreters) {
    if (python.directory && python.has_client) found_.named.insert(*python.directory);
  }
  for (const uid_t user : scan->hidden_owners) {
    if (IsTrusted(user, owners)) found_.hidden_users.push_back(UserName(user));
  }
  return found_;
}

}  // namespace multiproc::store
