#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "multiproc/base/log.h"
#include "multiproc/config/config.h"

namespace multiproc::config {

enum class Command {
  kServe,
  kDump,
  kExplain,
  kDoctor,
  kCompare,
  kCompact,
  kCheckConfig,
  kDiscover,
  kRun,
  kReload,
  kTop,
  kIncidents
};

enum ExitStatus : int { kSuccess = 0, kFailure = 1, kBadUsage = 2, kCannotExecute = 126, kNoSuchCommand = 127 };

struct Invocation {
  Command command = Command::kServe;
  Sources sources;
  log::Level log_level = log::Level::kInfo;
  log::LineFormat log_format = log::LineFormat::kLogfmt;

  std::string web_config_file;
  bool systemd_socket = false;
  bool disable_exporter_metrics = false;
  bool enable_lifecycle = false;
  bool stop_when_stalled = false;

  std::optional<DefaultView> view;
  std::optional<std::string> named_view;
  std::optional<int> rank;
  std::string metric;
  std::string source;  ///< What `compare` or `top` reads.
  std::string incident;
  std::chrono::seconds timeout{10};
  std::size_t series_limit = 10;
  bool json = false;
  bool dry_run = false;
  bool once = false;
  std::span<char* const> server;  ///< What `run` starts: the end of `argv` itself.
  int daemon = 0;                 ///< The pid that `reload` is given.
};

/// An exit status if there is nothing to run; help, the version or an error has then been printed.
std::variant<Invocation, ExitStatus> ParseCommandLine(int argc, char* const* argv);

}  // namespace multiproc::config
