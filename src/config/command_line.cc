#include "multiproc/config/command_line.h"

#include <algorithm>
#include <array>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc::config {
namespace {

struct CommandHelp {
  const char* name;
  const char* summary;
  const char* examples;
};

/// In the order of `Command`.
constexpr auto kCommands = std::to_array<CommandHelp>({
    {"serve", "Run the daemon (the default)", "serve /run/app/metrics --web.listen-address :10190"},
    {"dump", "Print one scrape of the shards", "dump /run/app/metrics --view combined"},
    {"explain", "Show how a metric's value came about",
     R"(explain 'http_requests_total{dp="0",path=~"/v1/.*"}' /run/app/metrics)"},
    {"doctor", "List what is wrong, with remedies", "doctor --config.file /etc/multiproc-exporter/config.yaml"},
    {"compare", "Check the shards against the server's own endpoint",
     "compare http://127.0.0.1:8181/metrics /run/app/metrics --rank 0"},
    {"compact", "Fold the shards of exited writers into archives", "compact /run/app/metrics --dry-run"},
    {"check-config", "Validate a configuration", "check-config /etc/multiproc-exporter/config.yaml"},
    {"discover", "List the running services that write shards", "discover --json"},
    {"run", "Start the command that follows --, with its metrics served", "run -- vllm serve MODEL"},
    {"reload", "Have a daemon read its configuration again, and fail if it is refused", "reload 1234"},
    {"top", "Watch a daemon's ranks, load and latency in the terminal", "top 127.0.0.1:10190"},
    {"incidents", "List past stalls, deaths, pauses and restarts, or show the evidence of one",
     "incidents 20270105-031205-stall"},
});

/// An option whose value is one of `words`; `set` gets its index.
CLI::Option* AddChoice(CLI::App& app, const std::string& name, const std::vector<std::string>& words,
                       const std::string& help, const std::function<void(int)>& set) {
  const auto choose = [words, set](const std::string& word) {
    set(static_cast<int>(std::ranges::find(words, word) - words.begin()));
  };
  return app.add_option_function<std::string>(name, choose, help)
      ->check(CLI::IsMember(words).description(""))
      ->type_name(Join(words, "|"));
}

/// CLI11 would read `010` as octal.
CLI::Option* AddNumber(CLI::App& app, const std::string& name, int least, const std::string& help,
                       const std::function<void(int)>& set) {
  const auto read = [name, least, set](const std::string& text) {
    const auto number = ParseIndex(text);
    if (!number || *number < least)
      throw CLI::ValidationError(name, fmt::format("{} is not a plain number from {} up", Quoted(text), least));
    set(*number);
  };
  return app.add_option_function<std::string>(name, read, help)->type_name("N");
}

void AddCommonOptions(CLI::App& app, Invocation& out) {
  app.add_option(
         "--profile", out.sources.profile,
         fmt::format("The server's rules: auto (the default), {}, none, or a file", fmt::join(BuiltInServers(), ", ")))
      ->type_name("PROFILE");
  AddChoice(app, "--liveness", {"auto", "none"}, "Whether to find out which writers are dead",
            [&](int i) { out.sources.probe_liveness = i == 0; });
  AddChoice(app, "--log.level", {"debug", "info", "warn", "error"}, "The least severe events to log",
            [&](int i) { out.log_level = static_cast<log::Level>(i); });
  AddChoice(app, "--log.format", {"logfmt", "json"}, "The format of the log",
            [&](int i) { out.log_format = static_cast<log::LineFormat>(i); });
  app.set_version_flag("--version", fmt::format("multiproc-exporter {}", Version()), "Print the version");
}

void AddServeOptions(CLI::App& app, Invocation& out) {
  const auto add_address = [&out](const std::string& text) {
    const auto address = http::ParseAddress(text);
    if (!address) throw CLI::ValidationError(address.error().message);
    out.sources.listen.push_back(*address);
  };
  app.add_option("--web.listen-address", "Where to listen; repeatable (default 127.0.0.1:10190)")
      ->type_name("HOST:PORT")
      ->expected(1)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(add_address);
  app.add_flag("--web.disable-exporter-metrics", out.disable_exporter_metrics,
               "Leave the exporter's own metrics out of /metrics");
  app.add_flag("--web.enable-lifecycle", out.enable_lifecycle, "Allow POST /-/reload");
}

void AddSourceOptions(CLI::App& app, Command command, Sources& out) {
  app.add_option("--config.file", out.file, "The configuration file")->type_name("FILE");
  if (command == Command::kRun) {
    app.add_option("ROOT", out.root, "A directory to use and keep, in place of a temporary one")->type_name("");
    return;
  }
  CLI::Option* process = app.add_option("--discover.process", out.discover_process,
                                        "Discover only a service that has a process with such a command line")
                             ->type_name("GLOB");
  if (command == Command::kDiscover) return;
  CLI::Option* discover =
      app.add_flag("--discover", out.discover,
                   command == Command::kCompact ? "Find the running service, in place of ROOT"
                                                : "Find the running service (the default, where nothing names a root)");
  app.add_option("ROOT", out.root, "The application's PROMETHEUS_MULTIPROC_DIR, or a glob")
      ->type_name("")
      ->excludes(discover, process);
}

/// False for a command that reads shards.
bool AddOptionsWithoutShards(CLI::App& app, Command command, Invocation& out) {
  if (command == Command::kReload) {
    AddNumber(app, "PID", 1, "The daemon's process", [&](int pid) { out.daemon = pid; })->required()->type_name("");
    AddNumber(app, "--timeout", 1, "How many seconds to wait for its answer (default 10)",
              [&](int seconds) { out.timeout = std::chrono::seconds(seconds); });
  } else if (command == Command::kTop) {
    app.add_option("ADDRESS", out.source, "The daemon's HOST:PORT or URL (default 127.0.0.1:10190)")->type_name("");
    app.add_flag("--once", out.once, "Print it once, in full");
  } else if (command == Command::kIncidents) {
    app.add_option("ID", out.incident, "The incident whose evidence to show")->type_name("");
    app.add_option("--config.file", out.sources.file, "The configuration file, if it sets state_dir")
        ->type_name("FILE");
    app.add_flag("--json", out.json, "Print JSON");
  } else {
    return false;
  }
  return true;
}

void AddCommand(CLI::App& parent, Command command, Invocation& out) {
  const CommandHelp& help = kCommands[static_cast<std::size_t>(command)];
  CLI::App& app = *parent.add_subcommand(help.name, help.summary);
  app.footer(fmt::format("Example:\n  multiproc-exporter {}", help.examples));
  app.callback([&out, command] { out.command = command; });
  if (AddOptionsWithoutShards(app, command, out)) return;
  if (command == Command::kExplain) {
    app.add_option("METRIC", out.metric, "A name, a selector, a PromQL expression or a line of a scrape")
        ->required()
        ->type_name("");
    AddNumber(app, "--limit", 1, "How many series to show for each rank and view: the largest (default 10)",
              [&](int limit) { out.series_limit = limit; });
  }
  if (command == Command::kCompare) {
    app.add_option("SOURCE", out.source, "The URL of the server's metrics, a saved scrape, or - for standard input")
        ->required()
        ->type_name("");
    AddNumber(app, "--timeout", 1, "How many seconds to wait for the source (default 10)",
              [&](int seconds) { out.timeout = std::chrono::seconds(seconds); });
  }
  if (command == Command::kCheckConfig) {
    app.add_option("FILE", out.sources.file, "The configuration file")->required()->type_name("");
  } else {
    AddSourceOptions(app, command, out.sources);
  }
  const bool serves = command == Command::kServe || command == Command::kRun;
  if (serves || command == Command::kCheckConfig) {
    app.add_option("--web.config.file", out.web_config_file, "TLS and passwords, in exporter-toolkit's format")
        ->type_name("FILE");
  }
  if (serves) AddServeOptions(app, out);
  if (command == Command::kRun) {
    app.add_flag("--stop-when-stalled", out.stop_when_stalled,
                 "Kill the command and its children when a restart is the remedy");
  }
  if (command == Command::kServe)
    app.add_flag("--web.systemd-socket", out.systemd_socket, "Fail unless systemd passes the listening sockets");
  if (command == Command::kDump) {
    const auto choose = [&out](const std::string& name) {
      if (name == "ranks" || name == "combined") {
        out.view = name == "ranks" ? DefaultView::kRanks : DefaultView::kCombined;
      } else {
        out.named_view = name;
      }
    };
    app.add_option_function<std::string>("--view", choose,
                                         "ranks, combined, or a named view such as gateway (default: web.view)")
        ->type_name("VIEW");
    AddNumber(app, "--rank", 0, "Take this rank alone", [&](int rank) { out.rank = rank; });
  }
  if (command == Command::kCompare) {
    CLI::Option* view =
        AddChoice(app, "--view", {"ranks", "combined"}, "The view to take (default: the one that fits the source)",
                  [&](int i) { out.view = static_cast<DefaultView>(i); });
    AddNumber(app, "--rank", 0, "Take this rank alone", [&](int rank) { out.rank = rank; })->excludes(view);
  }
  if (command == Command::kCompact)
    app.add_flag("--dry-run", out.dry_run, "Say what would be done, and change nothing");
  if (command == Command::kExplain || command == Command::kDoctor || command == Command::kCompare ||
      command == Command::kCompact || command == Command::kDiscover)
    app.add_flag("--json", out.json, "Print JSON");
  AddCommonOptions(app, out);
}

bool IsHelpFlag(const std::string& word) { return word == "-h" || word == "--help"; }

/// Moves the command to the front, so that flags may come before it, and supplies `serve` if there is none.
void PutCommandFirst(std::vector<std::string>& arguments, const CLI::App& app) {
  const auto takes_value = [&](const std::string& flag) {
    return std::ranges::any_of(app.get_subcommands({}), [&](const CLI::App* command) {
      const CLI::Option* option = command->get_option_no_throw(flag);
      return option != nullptr && option->get_items_expected_max() > 0;
    });
  };
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-'))
    word += takes_value(*word) && word + 1 != arguments.end() ? 2 : 1;
  if (word == arguments.end()) {
    if (std::ranges::any_of(arguments, IsHelpFlag)) {
      arguments = {"--help"};
      return;
    }
  } else {
    const auto distance = [&](const CommandHelp& command) { return EditDistance(*word, command.name); };
    const CommandHelp nearest = std::ranges::min(kCommands, {}, distance);
    if (*word == nearest.name) {
      std::rotate(arguments.begin(), word, word + 1);
      return;
    }
    // A misspelt command would otherwise be served as a root that has yet to appear.
    if (word->find_first_of("/*.") == std::string::npos && !Stat(*word)) {
      const bool follows_dashes = word != arguments.begin() && word[-1] == "--";
      throw CLI::ValidationError(fmt::format("{} is neither a command nor a directory; did you mean {}?", Quoted(*word),
                                             follows_dashes ? "run" : nearest.name));
    }
  }
  arguments.insert(arguments.begin(), kCommands.front().name);
}

/// Removes `--` and the words after it, and returns how many those were.
std::size_t TakeServerCommand(std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  const std::size_t words = dashes == arguments.end() ? 0 : arguments.end() - dashes - 1;
  arguments.erase(dashes, arguments.end());
  if (words == 0 && std::ranges::none_of(arguments, IsHelpFlag))
    throw CLI::ValidationError("run needs a command after --, as in: multiproc-exporter run -- vllm serve MODEL");
  return words;
}

}  // namespace

std::variant<Invocation, ExitStatus> ParseCommandLine(int argc, char* const* argv) {
  Invocation invocation;
  CLI::App app("Correct Prometheus metrics and health for Python servers that have many processes.",
               "multiproc-exporter");
  app.require_subcommand(1);
  app.footer(
      "Run multiproc-exporter COMMAND --help for a command's options.\n\nExample:\n"
      "  multiproc-exporter run -- vllm serve MODEL   # start a server, with its metrics served\n"
      "  multiproc-exporter                           # serve the one that is already running\n\n"
      "Then open http://127.0.0.1:10190/, and scrape /metrics there.");
  app.get_formatter()->column_width(40);
  for (std::size_t i = 0; i < kCommands.size(); ++i) AddCommand(app, static_cast<Command>(i), invocation);
  try {
    std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
    PutCommandFirst(arguments, app);
    if (arguments.front() == "run") invocation.server = std::span(argv, argc).last(TakeServerCommand(arguments));
    std::ranges::reverse(arguments);
    app.parse(arguments);
    if (invocation.view && invocation.rank)
      throw CLI::ValidationError("--rank excludes --view ranks and --view combined");
    return invocation;
  } catch (const CLI::Success& done) {
    app.exit(done);
    return kSuccess;
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "multiproc-exporter: {} (see --help)\n", Printable(error.what()));
    return kBadUsage;
  }
}

}  // namespace multiproc::config
