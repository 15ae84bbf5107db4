#include <set>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "readers.h"

namespace multiproc::config {
namespace {

constexpr std::uint64_t kMostRanks = 65536;

/// A path that may start with `{root}`.
std::string ReadDirectory(const Node& node) {
  std::string text = node.Text();
  if (!text.starts_with(locate::kRootField)) return node.Path();
  while (text.ends_with('/')) text.pop_back();
  return text;
}

std::string ReadRankDir(const Node& node) {
  std::string rest = node.Text().substr(node.Text().starts_with(locate::kRootField) ? locate::kRootField.size() : 0);
  const std::size_t rank = rest.find(locate::kRankField);
  if (rank == std::string::npos ||
      rest.erase(rank, locate::kRankField.size()).find_first_of("{}") != std::string::npos) {
    node.Refuse("it must have {rank} once, and may start with {root}, as in \"{root}/dp{rank}\"");
  }
  return ReadDirectory(node);
}

void ReadRanks(const Node& node, Config& config) {
  std::map<int, std::string>& expected = config.layout.expected;
  if (!node.is_list()) {
    for (auto count = static_cast<int>(node.Number(0, kMostRanks)); count > 0; --count) expected[count - 1];
    return;
  }
  for (const Node& item : node.Items()) {
    int rank = 0;
    const auto read_rank = [&](const Node& number) {
      rank = static_cast<int>(number.Number(0, kMostRanks - 1));
      if (!expected.try_emplace(rank).second) number.Refuse(fmt::format("rank {} is listed twice", rank));
    };
    if (!item.is_map()) {
      read_rank(item);
      continue;
    }
    item.ReadKeys({{"rank", read_rank, KnownKey::kAlways},
                   {"dir", [&](const Node& directory) { expected[rank] = ReadDirectory(directory); }},
                   {"url", [&](const Node& url) { config.server.rank_urls[rank] = ReadServerUrl(url); }},
                   {"listen", [&](const Node& listen) { config.rank_listen[rank] = ReadAddress(listen); }}});
  }
}

void ReadListenBase(const Node& node, Config& config) {
  const http::Address base = ReadAddress(node);
  if (config.layout.expected.empty()) node.Refuse("it needs layout.ranks, to know which ports to open");
  for (const auto& [rank, directory] : config.layout.expected) {
    const int port = base.port == 0 ? 0 : base.port + rank;
    if (port > 65535 && !config.rank_listen.contains(rank))
      node.Refuse(fmt::format("rank {} would get port {}", rank, port));
    config.rank_listen.try_emplace(rank, http::Address{base.host, static_cast<std::uint16_t>(port)});
  }
}

}  // namespace

http::Address ReadAddress(const Node& node) {
  const auto address = http::ParseAddress(node.Text());
  if (!address) node.Refuse(address.error().message);
  return *address;
}

void CheckLabelName(const std::string& name, const Node& node) {
  if (!IsLegacyName(name, NameKind::kLabel) || name.starts_with("__")) {
    node.Refuse(Quoted(name) + " is not a label name; use letters, digits and _, and start with a letter");
  }
  if (name == "le" || name == "quantile" || name == "pid") node.Refuse(Quoted(name) + " is reserved");
}

void ReadLayout(const Node& node, Config& config, OverProfile& over) {
  const auto read_label = [&](const Node& label) {
    config.rank_label = label.Text();
    config.names_rank_label = true;
    CheckLabelName(config.rank_label, label);
  };
  node.ReadKeys({{"rank_dir", [&](const Node& value) { config.layout.rank_dir = ReadRankDir(value); }},
                 {"label", read_label},
                 {"ranks_from_label", &over.ranks_from_label},
                 {"ranks", [&](const Node& value) { ReadRanks(value, config); }},
                 {"engines", &over.engines},
                 {"rank_listen_base", [&](const Node& value) { ReadListenBase(value, config); }},
                 {"rank_listen_insecure", &config.rank_listen_insecure}});
  if (over.engines) config.layout.engines = over.engines.Number(1, kMostRanks);
  std::set<http::Address> taken(config.listen.begin(), config.listen.end());
  for (const auto& [rank, address] : config.rank_listen) {
    if (address.port == 0 || taken.insert(address).second) continue;
    node.Refuse(fmt::format("rank {} would listen on {}, which is already taken", rank, ToString(address)));
  }
}

}  // namespace multiproc::config
