#include <algorithm>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "multiproc/base/program.h"
#include "multiproc/base/text.h"
#include "multiproc/timeline/evidence.h"

namespace multiproc::timeline {
namespace {

constexpr std::size_t kMostOutput = 256 << 10;

/// Ours, without what looks like a secret, and without the directory: with that, it would pass for the application.
std::vector<std::string> EnvironmentFor(const Incident& incident, const Dossier& evidence) {
  std::vector<std::string> variables = Environment();
  std::erase_if(variables, [](const std::string& variable) {
    const std::string name = Lowercase(variable.substr(0, variable.find('=') + 1));
    return WithoutSecrets(name) != name || name == "prometheus_multiproc_dir=" ||
           name.starts_with("multiproc_incident_");
  });
  std::vector<int> ranks;
  for (const RankId rank : incident.ranks) {
    if (rank) ranks.push_back(*rank);
  }
  const auto add = [&](std::string_view name, const auto& value) {
    variables.push_back(fmt::format("MULTIPROC_INCIDENT_{}={}", name, value));
  };
  add("ID", incident.id);
  add("KIND", incident.kind_name());
  add("RANKS", fmt::format("{}", fmt::join(ranks, " ")));
  add("BEGAN", static_cast<std::int64_t>(incident.began));
  add("REASON", Printable(incident.reason));
  add("PIDS", fmt::format("{}", fmt::join(evidence.engines, " ")));
  return variables;
}

std::string TellFate(const ProgramRun& run, Clock::duration time) {
  using enum ProgramRun::Fate;
  if (run.fate == kOverdue) return "was killed after " + HumanDuration(time);
  if (run.fate == kOverLimit) return "was killed once it had written " + HumanBytes(kMostOutput);
  return fmt::format("{} {}", run.fate == kExited ? "exited with" : "was ended by signal", run.code);
}

}  // namespace

std::string Conceal(std::string_view text, const health::ServerSettings& server) {
  std::string spaced(text);
  std::ranges::replace_if(spaced, [](char c) { return c == '\0' || c == '\t' || c == '\r'; }, ' ');
  std::vector<std::string> lines;
  for (const std::string_view line : Split(spaced, '\n')) lines.push_back(WithoutSecrets(line));
  std::string concealed = Join(lines, "\n");
  const Result<std::string> in_use = health::ReadApiKey(server);
  for (const std::string& key : {server.run_api_key, in_use ? *in_use : ""}) {
    if (!key.empty()) boost::algorithm::replace_all(concealed, key, "***");
  }
  return concealed;
}

Clock::duration TimeForCommand(const health::Settings& settings) {
  if (settings.on_incident.empty()) return {};
  return std::min<Clock::duration>(std::chrono::seconds(10), settings.stall_after);
}

Inquest RunOnIncident(const Circumstances& circumstances, const Dossier& evidence,
                      const std::function<bool()>& is_unwanted) {
  const config::Config& config = *circumstances.now->config;
  const Clock::time_point began = Clock::now();
  const Clock::time_point deadline = began + TimeForCommand(config.health);
  Program program{.arguments = config.health.on_incident,
                  .environment = EnvironmentFor(circumstances.incident, evidence),
                  .is_overdue = [&] { return Clock::now() > deadline || is_unwanted(); },
                  .limit = kMostOutput,
                  .takes_errors = true};
  const std::string name = WithoutSecrets(program.arguments.front());
  for (std::string& argument : program.arguments) {
    if (argument.find("{pid}") == std::string::npos) continue;
    if (evidence.engines.empty()) return {name + " was not run, as no engine is left for {pid}"};
    boost::algorithm::replace_all(argument, "{pid}", std::to_string(evidence.engines.front()));
  }
  const Result<ProgramRun> run = RunProgram(program);
  if (!run) return {fmt::format("{} could not be run: {}", name, run.error().Reason())};
  return {fmt::format("{} {}", name, TellFate(*run, Clock::now() - began)), Conceal(run->output, config.server)};
}

}  // namespace multiproc::timeline
