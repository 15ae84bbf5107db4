#include "multiproc/commands/commands.h"

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/config/web_config.h"
#include "multiproc/daemon/daemon.h"
#include "multiproc/daemon/signals.h"
#include "multiproc/host/resources.h"

namespace multiproc::commands {
namespace {

using config::Command;
using config::ExitStatus;

ExitStatus CheckConfig(const config::Invocation& invocation) {
  const auto config = config::Load(invocation.sources);
  const Status checked = config ? config::WebConfig(invocation.web_config_file).Load() : config.error();
  if (!checked) return Fail(config::kBadUsage, checked.error().message);
  const std::string root = config->layout.RootsText();
  return Print(Printable(fmt::format("{} is valid: {}, {} expected, profile {}, {}", invocation.sources.file,
                                     (config->layout.discover ? "root by " : "root ") + root,
                                     Counted(config->layout.expected.size(), "rank"), config->profile,
                                     Counted(config->rules.rules.size(), "rule"))) +
               '\n');
}

}  // namespace

ExitStatus Fail(ExitStatus status, std::string_view message) {
  fmt::print(stderr, "multiproc-exporter: {}\n", Printable(message));
  return status;
}

ExitStatus Conclude(const Status& outcome) {
  if (outcome) return config::kSuccess;
  return Fail(outcome.error().cause == Cause::kBadConfiguration ? config::kBadUsage : config::kFailure,
              outcome.error().message);
}

ExitStatus Print(std::string_view text, ExitStatus status) {
  const Status written = WriteAll(STDOUT_FILENO, text);
  return written ? status : Fail(config::kFailure, "cannot " + written.error().message);
}

ExitStatus PrintReport(const boost::json::value& report, void (*render)(const boost::json::value&, report::Terminal&),
                       bool json, bool healthy) {
  const ExitStatus status = healthy ? config::kSuccess : config::kFailure;
  if (json) return Print(report::Serialize(report), status);
  report::Terminal terminal(report::WantsColour(STDOUT_FILENO));
  render(report, terminal);
  return Print(terminal.text(), status);
}

ExitStatus Run(const config::Invocation& invocation) {
  log::Configure(invocation.log_level, invocation.log_format);
  if (invocation.command == Command::kRun) return RunServer(invocation);
  if (invocation.command == Command::kReload)
    return Conclude(daemon::RequestReload(invocation.daemon, invocation.timeout));
  const host::RaisedDescriptorLimit raised;
  host::AllowThreads();
  if (invocation.command == Command::kCheckConfig) return CheckConfig(invocation);
  if (invocation.command == Command::kDiscover) return Discover(invocation);
  // What changes files does not guess which.
  const bool needs_root = invocation.command == Command::kCompact;
  const auto config = needs_root ? config::LoadWithoutRoot(invocation.sources) : config::Load(invocation.sources);
  if (config && !config->layout.has_root())
    return Fail(
        config::kBadUsage,
        "no root: give ROOT or --discover, set root in the configuration file, or set PROMETHEUS_MULTIPROC_DIR");
  if (!config) return Fail(config::kBadUsage, config.error().message);
  switch (invocation.command) {
    case Command::kDump:
      return Dump(invocation, *config);
    case Command::kExplain:
      return Explain(invocation, *config);
    case Command::kDoctor:
      return Doctor(invocation, *config);
    case Command::kCompare:
      return Compare(invocation, *config);
    case Command::kCompact:
      return Compact(invocation, *config);
    default:
      return Conclude(daemon::Serve(invocation, *config, [] {}));
  }
}

}  // namespace multiproc::commands
