#include <cstdlib>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/http/client.h"
#include "readers.h"

namespace multiproc::config {
namespace {

std::string ReadRoute(const Node& node) {
  std::string path = node.Text();
  if (!path.starts_with('/') || !http::NamesServer("http://host" + path))
    node.Refuse("expected a path, such as /health");
  return path;
}

std::vector<health::Sign> ReadSigns(const Node& list, const std::string& usual_path) {
  std::vector<health::Sign> signs;
  for (const Node& item : list.Items()) {
    health::Sign& sign = signs.emplace_back(health::Sign{.path = usual_path});
    const auto read_statuses = [&](const Node& statuses) {
      for (const Node& status : statuses.Items())
        sign.statuses.push_back(static_cast<unsigned>(status.Number(100, 599)));
    };
    item.ReadKeys({{"get", [&](const Node& path) { sign.path = ReadRoute(path); }},
                   {"status", read_statuses},
                   {"has", &sign.text}});
    if (usual_path.empty()) item.Refuse("it needs server.ready");
    if (sign.statuses.empty() && sign.text.empty()) item.Refuse("give status or has, or every answer would say so");
    std::erase(sign.text, ' ');
  }
  return signs;
}

void ReadPort(const Node& node, health::ServerProfile& profile) {
  node.ReadKeys({{"flag", &profile.port_flag},
                 {"default", [&](const Node& number) { profile.default_port = number.Number(1, UINT16_MAX); }},
                 {"default_unless", &profile.default_unless},
                 {"unknown_with", &profile.port_unknown_with}});
}

void ReadTest(const Node& node, health::ServerProfile& profile) {
  const auto read_header = [&](const Node& name) {
    profile.rank_header = name.Text();
    if (GlobMatches("*[!A-Za-z0-9_-]*", profile.rank_header)) name.Refuse("expected the name of a header");
  };
  node.ReadKeys({{"post", [&](const Node& path) { profile.test_path = ReadRoute(path); }, KnownKey::kAlways},
                 {"body", &profile.test_body, KnownKey::kAlways},
                 {"rank_header", read_header}});
}

/// Our own environment is the command's only under `run`.
std::string KeyGivenToRun(const health::ServerSettings& server) {
  const health::ServerProfile& profile = server.profile;
  if (server.run_arguments.empty()) return "";
  if (auto key = health::FlagValue(server.run_arguments, profile.key_flag)) return std::move(*key);
  const char* variable = std::getenv(profile.key_variable.c_str());
  const std::string keys = variable != nullptr ? variable : "";
  return profile.key_separator.empty() ? keys : keys.substr(0, keys.find(profile.key_separator));
}

std::string ReadExistingPath(const Node& node) {
  std::string path = node.Path();
  const auto file = Stat(path);
  if (!file && file.error().cause == Cause::kNotFound) node.Refuse("there is no file " + path);
  return path;
}

}  // namespace

std::string ReadServerUrl(const Node& node) {
  std::string url = node.Text();
  if (url.find('@') != std::string::npos) node.Refuse("it may not have a user or a password; see server.api_key_file");
  if (!http::NamesServer(url) || url.find_first_of("?#") != std::string::npos)
    node.Refuse(Quoted(url) + " is not a server's address, such as http://127.0.0.1:8000");
  while (url.ends_with('/')) url.pop_back();
  return url;
}

void ReadServerAccess(const Node& node, health::ServerSettings& server) {
  node.ReadKeys({{"url", [&](const Node& url) { server.url = ReadServerUrl(url); }},
                 {"api_key_file", [&](const Node& path) { server.api_key_file = ReadExistingPath(path); }},
                 {"ca_file", [&](const Node& path) { server.ca_file = ReadExistingPath(path); }},
                 {"ask", &server.ask}});
}

void ReadServerProfile(const Node& node, Config& config) {
  health::ServerProfile& profile = config.server.profile;
  const auto read_key = [&](const Node& key) {
    key.ReadKeys(
        {{"flag", &profile.key_flag}, {"variable", &profile.key_variable}, {"separator", &profile.key_separator}});
  };
  node.ReadKeys({{"command", &profile.commands},
                 {"engines", &profile.engines},
                 {"statistics_off", &profile.statistics_off},
                 {"ranks_flag", &profile.ranks_flag},
                 {"hint", &profile.hint},
                 {"port", [&](const Node& port) { ReadPort(port, profile); }},
                 {"api_key", read_key},
                 {"ready", [&](const Node& path) { profile.ready_path = ReadRoute(path); }},
                 {"failing", [&](const Node& signs) { profile.failing = ReadSigns(signs, profile.ready_path); }},
                 {"paused", [&](const Node& signs) { profile.paused = ReadSigns(signs, profile.ready_path); }},
                 {"test", [&](const Node& test) { ReadTest(test, profile); }}});
  config.server.commands_by_profile[config.profile] = profile.commands;
  config.server.run_api_key = KeyGivenToRun(config.server);
}

}  // namespace multiproc::config
