#include "multiproc/config/config.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "health_reader.h"
#include "layout_reader.h"
#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/base/users.h"
#include "multiproc/host/resources.h"
#include "profile_reader.h"
#include "rule_reader.h"

namespace multiproc::config {
namespace {

constexpr std::size_t kLeastMemory = std::size_t{8} << 20;

/// Only what was written may be a glob: the folder that it starts from is taken literally.
std::string RootPath(const std::string& written, const std::string& folder) {
  return AbsolutePath(written, locate::LiteralRoot(folder));
}

std::vector<std::string> ReadRoots(const Node& node) {
  constexpr std::size_t kMostRoots = 100;
  std::vector<std::string> roots;
  for (const Node& item : node.Items()) roots.push_back(RootPath(item.PathText(), item.Folder()));
  if (roots.empty() || roots.size() > kMostRoots)
    node.Refuse(fmt::format("name from 1 to {} paths or globs", kMostRoots));
  return roots;
}

/// The glob for the command line. Nothing if the key is absent or false.
std::optional<std::string> ReadDiscover(const Node& node) {
  if (!node || (!node.is_map() && !node.Flag())) return std::nullopt;
  return node.is_map() && node.Keys({"process"})["process"] ? node["process"].Text() : "*";
}

void ReadPlace(const Sources& sources, const Node& top, locate::Layout& layout) {
  layout.command = sources.command;
  for (const char* variable : {"prometheus_multiproc_dir", "PROMETHEUS_MULTIPROC_DIR"}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') layout.roots = {RootPath(value, AbsolutePath("."))};
  }
  if (const Node root = top["root"]) layout.roots = ReadRoots(root);
  layout.discover = ReadDiscover(top["discover"]);
  if (layout.discover && top["root"]) top["discover"].Refuse("it takes the place of root; remove one of the two");
  if (sources.discover) layout.discover = layout.discover.value_or("*");
  if (!sources.discover_process.empty()) layout.discover = sources.discover_process;
  if (layout.discover) layout.roots.clear();
  if (sources.root.empty()) return;
  layout.roots = {RootPath(sources.root, AbsolutePath("."))};
  layout.discover.reset();
}

uid_t ReadUser(const Node& node) {
  if (const auto uid = ParseNumber<uid_t>(node.Text())) return *uid;
  const auto user = FindUser(node.Text());
  if (!user) node.Refuse(user.error().message);
  return *user;
}

std::string ReadStateDir(const Node& node) {
  if (node) return node.is_blank() ? "" : node.Path();
  for (const auto& [variable, below] : {std::pair("STATE_DIRECTORY", ""),
                                        {"XDG_STATE_HOME", "/multiproc-exporter"},
                                        {"HOME", "/.local/state/multiproc-exporter"}}) {
    const char* value = std::getenv(variable);
    // systemd gives a list.
    if (value != nullptr && *value == '/') return AbsolutePath(std::string(Split(value, ':').front()) + below);
  }
  return "/var/lib/multiproc-exporter";
}

void ReadWeb(const Node& node, Config& config) {
  node.Keys({"listen", "view"});
  if (const Node listen = node["listen"]) {
    config.listen.clear();
    for (const Node& item : listen.Items()) {
      const http::Address address = ReadAddress(item);
      if (address.port != 0 && std::ranges::find(config.listen, address) != config.listen.end())
        item.Refuse("this address is listed twice");
      config.listen.push_back(address);
    }
    if (config.listen.empty()) listen.Refuse("name at least one address");
  }
  if (const Node view = node["view"]) config.view = static_cast<DefaultView>(view.OneOf({"ranks", "combined"}));
}

void ReadLabels(const Node& node, Config& config) {
  for (const auto& [name, value] : node.Pairs()) {
    CheckLabelName(name, value);
    if (name == config.rank_label) value.Refuse("this is the rank label (layout.label)");
    config.labels = config.labels.With({{name, value.Text()}});
  }
}

void ReadLimits(const Node& node, Limits& limits) {
  constexpr std::uint64_t kMost = INT32_MAX;
  node.Keys({"bytes_per_shard", "bytes_per_key", "ranks", "shards", "families_per_shard", "families", "buckets",
             "series_per_family", "series", "memory", "connections", "bytes_per_request", "request_timeout"});
  if (const Node value = node["bytes_per_shard"]) limits.bytes_per_shard = value.Bytes(8, kMost + 1);
  if (const Node value = node["bytes_per_key"]) limits.bytes_per_key = value.Bytes(1, 64 << 20);
  if (const Node value = node["ranks"]) limits.ranks = value.Number(1, kMost);
  if (const Node value = node["shards"]) limits.shards = value.Number(1, kMost);
  if (const Node value = node["families_per_shard"]) limits.families_per_shard = value.Number(1, kMost);
  if (const Node value = node["families"]) limits.families = value.Number(1, kMost);
  if (const Node value = node["buckets"]) limits.buckets = value.Number(1, kMost);
  if (const Node value = node["series_per_family"]) limits.series_per_family = value.Number(1, kMost);
  if (const Node value = node["series"]) limits.series = value.Number(1, kMost);
  if (const Node value = node["memory"]) limits.memory = value.Bytes(kLeastMemory, std::uint64_t{1} << 50);
  if (const Node value = node["connections"]) limits.connections = value.Number(1, kMost);
  if (const Node value = node["bytes_per_request"]) limits.bytes_per_request = value.Bytes(64, 64 << 20);
  if (const Node value = node["request_timeout"]) limits.request_timeout = value.Duration();
}

/// No limit is above what the process itself is allowed.
void FitToProcess(Limits& limits) {
  // The program, its stacks and its libraries come first. The last third is for gaps in the heap and for mappings.
  const auto share = [](std::size_t limit, std::size_t program) {
    return std::max((limit - std::min(limit, program)) / 3 * 2, kLeastMemory);
  };
  limits.memory =
      std::min({limits.memory, share(host::AddressLimit(), 40 << 20), share(host::ResidentLimit(), 12 << 20)});
  limits.shards = std::min(limits.shards, limits.memory / 2 / kBytesPerShard);
  limits.ranks = std::min(limits.ranks, host::DescriptorLimit() / 4);
}

enum class IfNoRoot : std::uint8_t { kLeaveEmpty, kDiscover };

Config Read(const Sources& sources, IfNoRoot if_no_root) {
  const Node top = sources.file.empty() ? Node::Parse("", "") : Node::Read(sources.file);
  top.Keys({"root", "discover", "root_owner", "layout", "web", "labels", "profile", "liveness", "rules", "signals",
            "views", "health", "limits", "compaction", "deleted_shards", "process_metrics", "state_dir"});
  Config config;
  ReadPlace(sources, top, config.layout);
  config.layout.is_private = !config.layout.has_root() && !sources.fresh_root.empty();
  if (config.layout.is_private) config.layout.roots = {sources.fresh_root};
  if (!config.layout.has_root() && if_no_root == IfNoRoot::kDiscover) config.layout.discover = "*";
  config.state_dir = ReadStateDir(top["state_dir"]);
  if (const Node owner = top["root_owner"]) config.layout.root_owner = ReadUser(owner);

  ReadWeb(top["web"], config);
  if (!sources.listen.empty()) config.listen = sources.listen;
  ReadLayout(top["layout"], config);
  ReadLabels(top["labels"], config);
  ReadLimits(top["limits"], config.limits);
  FitToProcess(config.limits);

  if (const Node liveness = top["liveness"]) config.probe_liveness = liveness.OneOf({"auto", "none"}) == 0;
  config.probe_liveness = sources.probe_liveness.value_or(config.probe_liveness);

  const Node compaction = top["compaction"].Keys({"enabled", "interval", "follow_rules"});
  if (const Node value = compaction["follow_rules"]) config.compaction.follow_rules = value.Flag();
  if (const Node value = compaction["enabled"]) config.compaction.enabled = value.Flag();
  if (const Node value = compaction["interval"]) config.compaction.interval = value.Duration();
  if (config.compaction.enabled && !config.probe_liveness)
    compaction["enabled"].Refuse("compaction needs liveness: auto");

  config.rules.rules = ReadRules(top["rules"]);
  config.rules.own_count = config.rules.rules.size();
  for (const auto& [name, expression] : top["signals"].Pairs()) config.health.own_signals.insert(name);
  ReadHealth(top["health"], config.health);
  ReadProfile(sources, top, config);
  return config;
}

Result<Config> TryToRead(const Sources& sources, IfNoRoot if_no_root) {
  try {
    return Read(sources, if_no_root);
  } catch (const Refusal& refusal) {
    return Error{refusal.what()};
  }
}

}  // namespace

Result<Config> LoadWithoutRoot(const Sources& sources) { return TryToRead(sources, IfNoRoot::kLeaveEmpty); }

Result<Config> Load(const Sources& sources) {
  Result<Config> config = TryToRead(sources, IfNoRoot::kDiscover);
  if (config && !sources.fixed_root.empty() && config->layout.roots != std::vector{sources.fixed_root})
    return Error{"the root cannot change under run, since the command writes to " + sources.fixed_root};
  return config;
}

}  // namespace multiproc::config
