#include <algorithm>

#include "commands.h"
#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/locate/root_chooser.h"
#include "multiproc/report/reports.h"
#include "multiproc/report/terminal.h"
#include "multiproc/service/service.h"

namespace multiproc::commands {
namespace {

namespace json = boost::json;

std::string ShellWord(const std::string& text) {
  if (!GlobMatches("*[!A-Za-z0-9_./:=-]*", text)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + '\'';
}

/// Reads the service as the command that is shown for it would.
json::object Describe(const locate::FoundService& found, const config::Config& configured) {
  const std::string root = locate::LiteralRoot(found.root);
  json::object described = {
      {"root", report::Text(found.root)}, {"kind", "other"}, {"ranks", json::array()}, {"error", nullptr}};
  const auto config = config::Load({.root = root, .probe_liveness = configured.probe_liveness});
  Status read = config ? Status() : config.error();
  if (config) {
    service::Service service(*config);
    const Status fitted = service.memory().Run([&] {
      const service::Reading reading = service.Read({.families = store::Families::kNamed});
      read = reading.status();
      if (!read) return;
      if (reading.config->profile != "none") described["kind"] = reading.config->profile;
      for (const auto& [rank, health] : reading.health) {
        described["ranks"].as_array().push_back(
            json::object{{"rank", report::ToJson(rank)}, {"health", ToString(health.verdict.health)}});
      }
    });
    if (!fitted) read = fitted;
  }
  if (!read) described["error"] = report::Text(read.error().message);

  const locate::Owners owners = locate::OwnersOfSibling(configured.layout, std::nullopt);
  json::array pids;
  for (const host::Identity& writer : found.writers) pids.emplace_back(writer.pid);
  described["owner"] = report::Text(UserName(found.owner));
  described["trusted"] = IsTrusted(found.owner, owners) && locate::OpenTrusted(found.root, owners);
  described["pids"] = std::move(pids);
  described["process"] = report::Text(WithoutSecrets(host::CommandLineOf(found.writers.front().pid)));
  described["command"] = report::Text("multiproc-exporter " + ShellWord(root));
  return described;
}

}  // namespace

config::ExitStatus Discover(const config::Invocation& invocation) {
  const auto config = config::LoadWithoutRoot(invocation.sources);
  if (!config) return Fail(config::kBadUsage, config.error().message);
  const host::ProcessTable table = host::ReadProcesses();
  std::vector<std::string> passed_over;
  json::array services;
  const std::string glob = config->layout.discover.value_or("*");
  for (const locate::FoundService& found : locate::FindServices(table, {.glob = glob}, passed_over))
    services.push_back(Describe(found, *config));
  const std::size_t all = glob == "*" ? 0 : locate::FindServices(table, {}, passed_over).size();
  const std::string flag = services.size() > 1 ? "--discover.process GLOB"
                           : glob == "*"       ? "--discover"
                                               : "--discover.process " + ShellWord(glob);
  const std::size_t left_out = all - std::min(all, services.size());
  json::array hidden;
  for (const uid_t user : table.hidden_owners) hidden.push_back(report::Text(UserName(user)));
  return PrintReport(json::object{{"services", std::move(services)},
                                  {"hidden_users", std::move(hidden)},
                                  {"alone", table.alone},
                                  {"left_out", left_out},
                                  {"follow", report::Text("multiproc-exporter " + flag)}},
                     report::RenderDiscovery, invocation.json, true);
}

}  // namespace multiproc::commands
