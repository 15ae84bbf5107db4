#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include <fmt/core.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/locate/root_chooser.h"
#include "multiproc/shard/format.h"

namespace multiproc::locate {
namespace {

using Holder = host::ProcessTable::Holder;

/// One shard of each directory that a process writes in, the oldest process first.
std::vector<Holder> FindWriting(const host::ProcessTable& table) {
  std::map<std::tuple<std::uint64_t, pid_t, std::string>, Holder> by_place;
  for (const auto& [pid, process] : table.processes) {
    for (const host::HeldShard& shard : process.shards) {
      const std::filesystem::path path = shard.path;
      if (!shard.untouched && shard::ParseName(path.filename().string()))
        by_place.try_emplace({process.identity.start_ticks, pid, path.parent_path()}, Holder{process, shard});
    }
  }
  const auto holders = by_place | std::views::values;
  return {holders.begin(), holders.end()};
}

/// Empty if there is no way to the shard's directory.
std::string ReachDirectory(const Holder& holder, const host::ProcessTable& table) {
  const auto leads_there = [&](const std::string& path) {
    const auto status = StatLink(path);
    return status && status->id == holder.shard.file;
  };
  if (leads_there(holder.shard.path)) return std::filesystem::path(holder.shard.path).parent_path();
  std::vector line = {holder.process.identity.pid};
  for (const host::Process* ancestor : table.AncestorsOf(holder.process.identity))
    line.insert(line.begin(), ancestor->identity.pid);
  for (const std::string& way : host::WaysTo(holder.shard.path, line)) {
    if (leads_there(way)) return std::filesystem::path(way).parent_path();
  }
  return "";
}

std::string RootOf(const std::string& directory) {
  std::string root = RootOfRank(directory);
  const auto status = Stat(root);
  return status && S_ISDIR(status->mode) ? root : directory;
}

class CommandMatcher {
 public:
  CommandMatcher(const host::ProcessTable& table, const Search& search) : table_(table), search_(search) {}

  bool MatchesLineage(const host::Identity& writer) {
    if (search_.glob == "*" || search_.matched.contains(writer) || Matches(writer.pid)) return true;
    // A server that gives itself a title leaves its command line with the children that it forked before.
    const auto matches = [this](const host::Process* process) { return Matches(process->identity.pid); };
    const auto is_matching_fork = [&](const host::Process* child) { return child->identity.forked && matches(child); };
    return std::ranges::any_of(table_.ChildrenOf(*table_.Find(writer)), is_matching_fork) ||
           std::ranges::any_of(table_.AncestorsOf(writer), matches);
  }

 private:
  bool Matches(pid_t pid) {
    const auto [known, is_new] = known_.try_emplace(pid);
    if (is_new) known->second = GlobMatches(search_.glob, host::CommandLineOf(pid));
    return known->second;
  }

  const host::ProcessTable& table_;
  const Search& search_;
  std::map<pid_t, bool> known_;
};

}  // namespace

std::vector<FoundService> FindServices(const host::ProcessTable& table, const Search& search,
                                       std::vector<std::string>& passed_over) {
  CommandMatcher matcher(table, search);
  std::map<FileId, FoundService> by_root;
  std::set<std::string> untrusted;
  for (const Holder& holder : FindWriting(table)) {
    const host::Identity& writer = holder.process.identity;
    const uid_t owner = holder.shard.owner;
    if (search.ancestor != 0 && writer.pid != search.ancestor && !table.DescendsFrom(writer, search.ancestor)) continue;
    if (!IsTrusted(owner, search.owners)) {
      const std::string root = RootOfRank(std::filesystem::path(holder.shard.path).parent_path());
      if (matcher.MatchesLineage(writer)) untrusted.insert(fmt::format("{} ({})", root, UserName(owner)));
      continue;
    }
    const std::string root = RootOf(ReachDirectory(holder, table));
    const auto status = Stat(root);
    if (!status) continue;
    FoundService& service = by_root.try_emplace(OpenDirectoryId(status->id), FoundService{root, owner}).first->second;
    if (service.writers.empty() || service.writers.back() != writer) service.writers.push_back(writer);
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
  if (!GlobMatches("/proc/*/root/*", root)) return root;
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

Discovered Discovery::Update(const Layout& layout, const std::shared_ptr<const host::ProcessTable>& table,
                             const std::string& followed, bool is_daemon) {
  const std::lock_guard lock(mutex_);
  if (!table || (table->read_at == table_ && layout == layout_)) return found_;
  table_ = table->read_at;
  if (layout.discover != layout_.discover) matched_.clear();
  layout_ = layout;
  const Owners owners = OwnersOfSibling(layout_, std::nullopt);
  found_ = {};
  const Search search{layout_.discover.value_or("*"), std::exchange(matched_, {}), layout_.command,
                      layout_.command != 0 ? AnyOwner() : owners};
  for (const FoundService& service : FindServices(*table, search, found_.untrusted)) {
    found_.roots.push_back(is_daemon ? KeepWayTo(service.root) : service.root);
    matched_.insert(service.writers.begin(), service.writers.end());
  }
  std::erase_if(ways_, [&](const auto& way) {
    return way.first != followed && std::ranges::count(found_.roots, way.first) == 0;
  });
  for (const host::Process* process : table->pythons) {
    if (process->python->directory && process->python->has_client) found_.named.insert(*process->python->directory);
  }
  for (const uid_t user : table->hidden_owners) {
    if (IsTrusted(user, owners)) found_.hidden_users.push_back(UserName(user));
  }
  return found_;
}

}  // namespace multiproc::locate
