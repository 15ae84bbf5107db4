#include <algorithm>
#include <cstring>
#include <filesystem>
#include <thread>

#include <fmt/core.h>

#include "multiproc/base/file.h"
#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "multiproc/commands/commands.h"
#include "multiproc/daemon/daemon.h"
#include "multiproc/daemon/systemd.h"
#include "multiproc/launcher/run_directory.h"
#include "multiproc/launcher/supervisor.h"
#include "multiproc/process/resources.h"

namespace multiproc::commands {
namespace {

/// Some limits depend on that on descriptors, so this loads under the raised one that the exporter will have.
Result<config::Config> LoadForExporter(const config::Sources& sources) {
  const process::RaisedDescriptorLimit raised;
  return config::Load(sources);
}

Status MakeNamedRoot(const std::string& root) {
  std::error_code error;
  std::filesystem::create_directories(root, error);
  if (error) return SystemError(root, error.value());
  const std::string pattern = watch::EscapeGlob(root);
  if (!ExpandGlob(pattern + "/*.db").empty() || !ExpandGlob(pattern + "/*/*.db").empty()) {
    log::Warn("the directory already has shards, whose values will be served with the command's",
              {{"path", root}, {"remedy", "If they are an earlier run's, clear it first, or name no directory."}});
  }
  return {};
}

/// The exporter of a run that has just ended may need a moment to give up the port.
Status ServeOncePortIsFree(const config::Invocation& invocation, const config::Config& config,
                           const std::function<void()>& on_listening) {
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  for (;;) {
    Status served = daemon::Serve(invocation, config, on_listening);
    if (served || served.error().cause != Cause::kInUse || Clock::now() > deadline) return served;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

config::ExitStatus ServeBesideServer(const config::Invocation& invocation, const Result<config::Config>& config,
                                     const std::function<void()>& on_listening) {
  if (!config) return Fail(config::kBadUsage, config.error().message);
  daemon::systemd::Disconnect();
  const process::RaisedDescriptorLimit raised;
  return Conclude(ServeOncePortIsFree(invocation, *config, on_listening));
}

/// Returns only if it fails, with the status that a shell would give.
config::ExitStatus BecomeServer(std::span<char* const> words, const std::string& root) {
  ::setenv("PROMETHEUS_MULTIPROC_DIR", root.c_str(), 1);
  if (std::getenv("prometheus_multiproc_dir") != nullptr) ::setenv("prometheus_multiproc_dir", root.c_str(), 1);
  std::vector<char*> arguments(words.begin(), words.end());
  arguments.push_back(nullptr);
  ::execvp(arguments.front(), arguments.data());
  const Error error = SystemError("cannot run " + Quoted(words.front()));
  return Fail(error.error_number == ENOENT ? config::kNoSuchCommand : config::kCannotExecute, error.message);
}

}  // namespace

config::ExitStatus RunServer(config::Invocation invocation) {
  launcher::RunDirectory directory;
  const std::string fresh = watch::LiteralRoot(directory.root());
  invocation.sources.fresh_root = fresh;
  const auto config = LoadForExporter(invocation.sources);
  if (!config) return Fail(config::kBadUsage, config.error().message);
  const bool is_fresh = config->layout.roots == std::vector{fresh};
  if (!is_fresh && config->layout.has_choice()) {
    return Fail(config::kBadUsage, fmt::format("run needs one directory for the command, or none, and not {}",
                                               config->layout.RootsText()));
  }
  const std::string root = is_fresh ? directory.root() : config->layout.roots.front();
  invocation.sources.fixed_root = config->layout.roots.front();

  const auto fail = [&](config::ExitStatus status) {
    directory.Remove();
    return status;
  };
  if (const Status made = is_fresh ? directory.Create() : MakeNamedRoot(root); !made)
    return fail(Fail(config::kFailure, "cannot make the directory " + made.error().message));
  const auto started = launcher::StartSupervisor({
      // The server's words leave our own arguments, or a search for its command line would find us too.
      .prepare =
          [&] {
            std::ranges::for_each(invocation.server, [](char* word) { std::memset(word, 0, std::strlen(word)); });
          },
      .run =
          [&](bool first, const auto& ready) {
            return ServeBesideServer(invocation, first ? config : LoadForExporter(invocation.sources), ready);
          },
      .clean_up = [&] { directory.Remove(); },
      .kept_descriptor = directory.lock(),
  });
  if (!started) return fail(Fail(config::kFailure, started.error().message));
  if (*started != 0) return fail(static_cast<config::ExitStatus>(*started));
  return BecomeServer(invocation.server, root);
}

}  // namespace multiproc::commands
