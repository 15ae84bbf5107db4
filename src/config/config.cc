#include "multiproc/config/config.h"

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <sstream>

#include <fmt/format.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/host/process.h"
#include "readers.h"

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
  std::string glob = "*";
  if (node.is_map()) node.ReadKeys({{"process", &glob}});
  return glob;
}

void ReadPlace(const Sources& sources, const Node& root, const Node& discover, locate::Layout& layout) {
  layout.command = sources.command;
  for (const char* variable : {"prometheus_multiproc_dir", "PROMETHEUS_MULTIPROC_DIR"}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') layout.roots = {RootPath(value, AbsolutePath("."))};
  }
  if (root) layout.roots = ReadRoots(root);
  layout.discover = ReadDiscover(discover);
  if (layout.discover && root) discover.Refuse("it takes the place of root; remove one of the two");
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

/// A list of arguments, or words that no shell is needed to tell apart.
std::vector<std::string> ReadCommand(const Node& node) {
  if (node.is_blank()) return {};
  std::vector<std::string> words;
  if (node.is_list()) {
    for (const Node& word : node.Items()) {
      if (word.is_map()) word.Refuse(R"(expected an argument; in a list, write "{pid}" in quotes)");
      words.push_back(word.Text());
    }
  } else {
    const std::string line = node.Text();
    if (Trim(line).find_first_of("|&;<>$`\\\"'\n") != std::string::npos)
      node.Refuse(R"(it runs with no shell; give a list of arguments, such as [sh, -c, "nvidia-smi | head"])");
    std::istringstream stream(line);
    words.assign(std::istream_iterator<std::string>(stream), {});
  }
  if (!words.empty() && words.front().find('/') != std::string::npos)
    words.front() = AbsolutePath(words.front(), node.Folder());
  return words;
}

/// Empty unless the variable holds an absolute path.
std::string PathInVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value == '/' ? value : "";
}

void ReadStateDir(const Node& node, Config& config) {
  const std::string from_systemd = PathInVariable("STATE_DIRECTORY");  // It may be a list.
  config.names_state_dir = node || !from_systemd.empty();
  if (node) {
    config.state_dir = node.is_blank() ? "" : node.Path();
  } else if (!from_systemd.empty()) {
    config.state_dir = AbsolutePath(from_systemd.substr(0, from_systemd.find(':')));
  } else if (const std::string own = PathInVariable("XDG_STATE_HOME"); !own.empty()) {
    config.state_dir = AbsolutePath(own + "/multiproc-exporter");
  } else {
    const std::string home = PathInVariable("HOME");
    config.state_dir = home.empty() ? kSystemStateDir : AbsolutePath(home + "/.local/state/multiproc-exporter");
  }
}

void ReadWeb(const Node& node, Config& config) {
  const auto read_listen = [&](const Node& listen) {
    config.listen.clear();
    for (const Node& item : listen.Items()) {
      const http::Address address = ReadAddress(item);
      if (address.port != 0 && std::ranges::count(config.listen, address) > 0)
        item.Refuse("this address is listed twice");
      config.listen.push_back(address);
    }
    if (config.listen.empty()) listen.Refuse("name at least one address");
  };
  node.ReadKeys({{"listen", read_listen}, {"view", [&](const Node& view) {
                                             config.view = static_cast<DefaultView>(view.OneOf({"ranks", "combined"}));
                                           }}});
}

void ReadLabels(const Node& node, Config& config) {
  for (const auto& [name, value] : node.Pairs()) {
    CheckLabelName(name, value);
    if (name == config.rank_label) value.Refuse("this is the rank label (layout.label)");
    config.labels = config.labels.With({{name, value.Text()}});
  }
}

void ReadLimits(const Node& node, Limits& limits) {
  static constexpr std::uint64_t kMost = INT32_MAX;
  const auto count = [](std::size_t& limit) { return [&limit](const Node& value) { limit = value.Number(1, kMost); }; };
  const auto size = [](std::size_t& limit, std::uint64_t least, std::uint64_t most) {
    return [&limit, least, most](const Node& value) { limit = value.Bytes(least, most); };
  };
  node.ReadKeys({{"bytes_per_shard", size(limits.bytes_per_shard, 8, kMost + 1)},
                 {"bytes_per_key", size(limits.bytes_per_key, 1, 64 << 20)},
                 {"ranks", count(limits.ranks)},
                 {"shards", count(limits.shards)},
                 {"families_per_shard", count(limits.families_per_shard)},
                 {"families", count(limits.families)},
                 {"buckets", count(limits.buckets)},
                 {"series_per_family", count(limits.series_per_family)},
                 {"series", count(limits.series)},
                 {"memory", size(limits.memory, kLeastMemory, std::uint64_t{1} << 50)},
                 {"connections", count(limits.connections)},
                 {"bytes_per_request", size(limits.bytes_per_request, 64, 64 << 20)},
                 {"request_timeout", &limits.request_timeout}});
}

void ReadCompaction(const Node& node, Config& config) {
  const auto read_enabled = [&](const Node& enabled) {
    config.compaction.enabled = enabled.Flag();
    if (config.compaction.enabled && !config.probe_liveness) enabled.Refuse("compaction needs liveness: auto");
  };
  node.ReadKeys({{"enabled", read_enabled},
                 {"interval", &config.compaction.interval},
                 {"follow_rules", &config.compaction.follow_rules}});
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
  Config config;
  config.server.run_arguments = sources.command_arguments;
  OverProfile over;
  Node root;
  Node discover;
  const auto read_web = [&](const Node& web) {
    ReadWeb(web, config);
    if (!sources.listen.empty()) config.listen = sources.listen;
  };
  const auto read_liveness = [&](const Node& liveness) {
    config.probe_liveness = !liveness || liveness.OneOf({"auto", "none"}) == 0;
    config.probe_liveness = sources.probe_liveness.value_or(config.probe_liveness);
  };
  const auto read_health = [&](const Node& health) {
    health.ReadKeys({{"stall_after", &config.health.stall_after},
                     {"gate_rank_ports", &config.health.gate_rank_ports},
                     {"on_incident", [&](const Node& command) { config.health.on_incident = ReadCommand(command); }}});
  };
  const auto read_state_dir = [&](const Node& path) { ReadStateDir(path, config); };
  top.ReadKeys({
      {"root", &root},
      {"discover", &discover},
      {"root_owner", [&](const Node& owner) { config.layout.root_owner = ReadUser(owner); }},
      {"web", read_web, KnownKey::kAlways},
      {"layout", [&](const Node& layout) { ReadLayout(layout, config, over); }, KnownKey::kAlways},
      {"labels", &over.labels},
      {"profile", &over.profile},
      {"liveness", read_liveness, KnownKey::kAlways},
      {"rules", [&](const Node& rules) { config.rules.rules = ReadRules(rules); }},
      {"signals", &over.signals},
      {"views", &over.views},
      {"health", read_health},
      {"server", [&](const Node& server) { ReadServerAccess(server, config.server); }},
      {"limits", [&](const Node& limits) { ReadLimits(limits, config.limits); }},
      {"compaction", [&](const Node& compaction) { ReadCompaction(compaction, config); }},
      {"deleted_shards", [&](const Node& word) { over.keep_deleted = word.OneOf({"drop", "keep"}) == 1; }},
      {"process_metrics",
       [&](const Node& word) { over.application_usage = word.OneOf({"exporter", "application"}) == 1; }},
      {"state_dir", read_state_dir, KnownKey::kAlways},
  });
  ReadPlace(sources, root, discover, config.layout);
  config.layout.is_private = !config.layout.has_root() && !sources.fresh_root.empty();
  if (config.layout.is_private) config.layout.roots = {sources.fresh_root};
  if (!config.layout.has_root() && if_no_root == IfNoRoot::kDiscover) config.layout.discover = "*";
  ReadLabels(over.labels, config);
  FitToProcess(config.limits);
  config.rules.own_count = config.rules.rules.size();
  ReadProfile(sources, over, config);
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

void Config::ChangeWithChoices(const std::function<void(Config&)>& change) {
  change(*this);
  for (std::shared_ptr<const Config>& choice : choices) {
    const auto changed = std::make_shared<Config>(*choice);
    change(*changed);
    choice = changed;
  }
}

Result<Config> LoadWithoutRoot(const Sources& sources) { return TryToRead(sources, IfNoRoot::kLeaveEmpty); }

Result<Config> Load(const Sources& sources) {
  Result<Config> config = TryToRead(sources, IfNoRoot::kDiscover);
  if (config && !sources.fixed_root.empty() && config->layout.roots != std::vector{sources.fixed_root})
    return Error{"the root cannot change under run, since the command writes to " + sources.fixed_root};
  return config;
}

}  // namespace multiproc::config
