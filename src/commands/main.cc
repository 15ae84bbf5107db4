#include "multiproc/commands/main.h"

#include <algorithm>

#include <fmt/format.h>

#include "commands.h"
#include "multiproc/base/heap.h"
#include "multiproc/base/text.h"
#include "multiproc/compaction/compactor.h"
#include "multiproc/config/web_config.h"
#include "multiproc/daemon/daemon.h"
#include "multiproc/daemon/signals.h"
#include "multiproc/daemon/state_files.h"
#include "multiproc/exposition/encoder.h"
#include "multiproc/host/process.h"
#include "multiproc/report/reports.h"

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

/// What `--rank` or `--view` asks for.
std::optional<merge::Selector> ChosenView(const config::Invocation& invocation) {
  if (invocation.rank) return merge::Selector{merge::Selector::Kind::kSingle, invocation.rank};
  if (invocation.view) return service::SelectorOf(*invocation.view);
  return std::nullopt;
}

/// One reading sees nothing change, so it goes by what the daemons have seen, where it may read that.
std::vector<merge::SavedChange> SavedByDaemons(const config::Config& config) {
  const auto needs_times = [](const merge::Rule& rule) {
    return rule.max_age || (rule.within_rank && rule.within_rank->mode.fold == Fold::kMostRecent);
  };
  std::vector<merge::SavedChange> all;
  if (config.state_dir.empty() || std::ranges::none_of(config.rules.rules, needs_times)) return all;
  for (const std::string& directory : StateDirectories(config)) {
    for (const Result<daemon::StateFolder>& folder : daemon::StateFolder::AllIn(directory)) {
      const Result<std::string> bytes = folder ? folder->Read(daemon::kChangesFile) : folder.error();
      const auto changes = bytes ? daemon::DecodeChanges(*bytes) : bytes.error();
      if (changes) all.insert(all.end(), changes->begin(), changes->end());
    }
  }
  return all;
}

namespace json = boost::json;

std::string Describe(const compaction::Summary& summary, bool dry_run) {
  std::string text;
  if (summary.folded + summary.removed > 0) {
    if (summary.folded > 0) {
      text += fmt::format("{} {} into {}.\n", dry_run ? "Would fold" : "Folded", Counted(summary.folded, "shard"),
                          Counted(summary.archives_written, "archive"));
    }
    if (summary.removed > 0) {
      text += fmt::format("{} {} with no part in any total.\n", dry_run ? "Would remove" : "Removed",
                          Counted(summary.removed, "shard"));
    }
    text += fmt::format("{} {} and {}.\n", dry_run ? "Would free" : "Freed", Counted(summary.files_freed(), "file"),
                        HumanBytes(std::max<std::int64_t>(summary.bytes_freed, 0)));
  } else {
    text = summary.errors.empty() ? "Nothing to compact.\n" : "Nothing was compacted.\n";
  }
  for (const auto& [reason, shards] : summary.left_alone)
    text += fmt::format("Left alone {}: {}.\n", Counted(shards, "shard"), reason);
  for (const std::string& directory : summary.untrusted)
    text += fmt::format("Passed over for its owner: {}.\n", Printable(directory));
  return text;
}

json::value ToJson(const compaction::Summary& summary, bool dry_run) {
  const auto texts = [](const std::vector<std::string>& lines) {
    json::array array;
    for (const std::string& line : lines) array.push_back(report::Text(line));
    return array;
  };
  return json::object{{"dry_run", dry_run},
                      {"folded", summary.folded},
                      {"removed", summary.removed},
                      {"archives_written", summary.archives_written},
                      {"files_freed", summary.files_freed()},
                      {"bytes_freed", summary.bytes_freed},
                      {"left_alone", json::object(summary.left_alone.begin(), summary.left_alone.end())},
                      {"untrusted", texts(summary.untrusted)},
                      {"errors", texts(summary.errors)}};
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

std::vector<std::string> StateDirectories(const config::Config& config) {
  if (config.names_state_dir) return {config.state_dir};
  std::vector<std::string> directories = ExpandGlob(std::string(config::kSystemStateDir) + '*');
  if (std::ranges::count(directories, config.state_dir) == 0) directories.push_back(config.state_dir);
  return directories;
}

ExitStatus RunWithinMemory(const config::Config& config,
                           const std::function<ExitStatus(service::Service&, service::Views&)>& command) {
  service::Service service(config);
  service.Recall(SavedByDaemons(config));
  ExitStatus status = config::kFailure;
  const Status ran = service.memory().Run([&] {
    service::Views views;
    status = command(service, views);
  });
  return ran ? status : Fail(config::kFailure, ran.error().message);
}

ExitStatus PrintReport(const boost::json::value& report, void (*render)(const boost::json::value&, report::Terminal&),
                       bool json, bool healthy) {
  const ExitStatus status = healthy ? config::kSuccess : config::kFailure;
  if (json) return Print(report::Serialize(report), status);
  report::Terminal terminal(report::WantsColour(STDOUT_FILENO));
  render(report, terminal);
  return Print(terminal.text(), status);
}

namespace {

ExitStatus Dispatch(const config::Invocation& invocation) {
  log::Configure(invocation.log_level, invocation.log_format);
  if (invocation.command == Command::kRun) return RunServer(invocation);
  if (invocation.command == Command::kReload)
    return Conclude(daemon::RequestReload(invocation.daemon, invocation.timeout));
  const host::RaisedDescriptorLimit raised;
  host::AllowThreads();
  if (invocation.command == Command::kCheckConfig) return CheckConfig(invocation);
  if (invocation.command == Command::kDiscover) return Discover(invocation);
  if (invocation.command == Command::kTop) return Top(invocation);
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
    case Command::kIncidents:
      return ListIncidents(invocation, *config);
    case Command::kCompact:
      return Compact(invocation, *config);
    default:
      return Conclude(daemon::Serve(invocation, *config, [] {}));
  }
}

}  // namespace

int Main(int argc, char** argv) {
  heap::Configure();
  try {
    const auto parsed = config::ParseCommandLine(argc, argv);
    if (const auto* status = std::get_if<ExitStatus>(&parsed)) return *status;
    return Dispatch(std::get<config::Invocation>(parsed));
  } catch (const std::bad_alloc&) {
    return Fail(config::kFailure, "out of memory; see limits.memory");
  } catch (const std::exception& error) {
    return Fail(config::kFailure, error.what());
  }
}

ExitStatus Dump(const config::Invocation& invocation, const config::Config& config) {
  if (invocation.named_view && !config.views.contains(*invocation.named_view))
    return Fail(config::kBadUsage,
                "--view: " + Quoted(*invocation.named_view) + " is not ranks, combined or a name under views");
  return RunWithinMemory(config, [&](service::Service& service, service::Views& views) {
    const findings::Diagnosis diagnosis = findings::Diagnose(service, views);
    const service::Reading& reading = diagnosis.reading;
    if (!reading.status()) return Fail(config::kFailure, reading.status().error().message);
    const merge::Selector usual =
        service::SelectorOf(invocation.named_view ? config::DefaultView::kCombined : config.view);
    const merge::Selector selector = ChosenView(invocation).value_or(usual);
    const auto tables = invocation.named_view ? views.ScrapeNamed(reading, *invocation.named_view, selector)
                                              : views.Scrape(reading, selector);
    if (!tables) return Fail(config::kFailure, tables.error().message);
    const heap::Ceiling ceiling(config.limits.memory);
    const Buffer text = exposition::Encoder({}).Encode(*tables);
    findings::FindingLog().Update(diagnosis.findings);
    return Print(text.view());
  });
}

ExitStatus Explain(const config::Invocation& invocation, const config::Config& config) {
  const auto query = report::Query::Parse(invocation.metric);
  if (!query) return Fail(config::kBadUsage, query.error().message);
  return RunWithinMemory(config, [&](service::Service& service, service::Views& views) {
    const auto explanation = report::Explanation(service, views, *query, invocation.series_limit);
    if (!explanation) return Fail(config::kFailure, explanation.error().message);
    return PrintReport(*explanation, report::RenderExplanation, invocation.json, explanation->at("found").as_bool());
  });
}

ExitStatus Compare(const config::Invocation& invocation, const config::Config& config) {
  const auto comparison = report::Compare({invocation.source, invocation.timeout}, config, ChosenView(invocation));
  if (!comparison) return Fail(config::kFailure, comparison.error().message);
  return PrintReport(report::ComparisonReport(*comparison), report::RenderComparison, invocation.json,
                     comparison->Count(report::Agreement::kUnexplained) == 0);
}

config::ExitStatus Compact(const config::Invocation& invocation, const config::Config& config) {
  compaction::RunOptions options{.dry_run = invocation.dry_run};
  std::optional<std::size_t> shown;
  if (::isatty(STDERR_FILENO) == 1) {
    options.progress = [&shown](std::size_t done, std::size_t steps) {
      const std::size_t percent = 100 * done / steps;
      if (std::exchange(shown, percent) != percent)
        fmt::print(stderr, "\rCompacting [{:<25}] {:3}%", std::string(percent / 4, '#'), percent);
    };
  }
  const compaction::Summary summary = compaction::Compact(config, options);
  if (shown) fmt::print(stderr, "\r{:43}\r", "");
  for (const std::string& error : summary.errors) Fail(config::kFailure, error);
  return Print(
      invocation.json ? report::Serialize(ToJson(summary, invocation.dry_run)) : Describe(summary, invocation.dry_run),
      summary.errors.empty() ? config::kSuccess : config::kFailure);
}

}  // namespace multiproc::commands
