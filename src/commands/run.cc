#include <algorithm>
#include <cstring>
#include <thread>

#include <fmt/core.h>

#include "commands.h"
#include "launcher.h"
#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "multiproc/daemon/daemon.h"
#include "multiproc/daemon/systemd.h"
#include "multiproc/host/process.h"

namespace multiproc::commands {
namespace {

/// Some limits depend on that on descriptors, so this loads under the raised one that the exporter will have.
Result<config::Config> LoadForExporter(const config::Sources& sources) {
  const host::RaisedDescriptorLimit raised;
  return config::Load(sources);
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
  const host::RaisedDescriptorLimit raised;
  return Conclude(ServeOncePortIsFree(invocation, *config, on_listening));
}

/// Returns only if it fails, with the status that a shell would give.
config::ExitStatus BecomeServer(std::span<char* const> words) {
  std::vector<char*> arguments(words.begin(), words.end());
  arguments.push_back(nullptr);
  ::execvp(arguments.front(), arguments.data());
  const Error error = SystemError("cannot run " + Quoted(words.front()));
  return Fail(error.error_number == ENOENT ? config::kNoSuchCommand : config::kCannotExecute, error.message);
}

}  // namespace

config::ExitStatus RunServer(config::Invocation invocation) {
  if (const Status stood = invocation.stop_when_stalled ? StandAsInit() : Status(); !stood) return Conclude(stood);
  config::Sources& sources = invocation.sources;
  sources.command = ::getpid();
  for (const char* word : invocation.server) sources.command_arguments.append(word).push_back('\0');
  const auto named = config::LoadWithoutRoot(sources);
  if (!named) return Fail(config::kBadUsage, named.error().message);
  const locate::Layout& layout = named->layout;
  if (layout.has_choice()) {
    return Fail(config::kBadUsage,
                fmt::format("run needs one directory for the command, or none, and not {}", layout.RootsText()));
  }
  auto made = layout.has_root() ? RunDirectory::MakeNamed(layout.roots.front(), layout.root_owner)
                                : RunDirectory::MakeTemporary();
  if (!made && layout.has_root()) return Fail(config::kFailure, "cannot make the directory " + made.error().message);
  if (!made) {
    log::Error("there is no place for the metrics, so the command starts without the exporter",
               {{"error", made.error().message}, {"remedy", "Set TMPDIR to a local directory that has room."}});
    return BecomeServer(invocation.server);
  }
  RunDirectory& directory = *made;
  sources.fixed_root = directory.root();
  if (!layout.has_root()) sources.fresh_root = sources.fixed_root;
  const auto fail = [&](config::ExitStatus status) {
    directory.Remove();
    return status;
  };
  const auto config = LoadForExporter(sources);
  if (!config) return fail(Fail(config::kBadUsage, config.error().message));
  const auto started = StartSupervisor({
      // The server's words leave our own arguments, or a search for its command line would find us too.
      .prepare =
          [&] {
            std::ranges::for_each(invocation.server, [](char* word) { std::memset(word, 0, std::strlen(word)); });
          },
      .run =
          [&](bool first, const auto& ready) {
            return ServeBesideServer(invocation, first ? config : LoadForExporter(invocation.sources), ready);
          },
      .tick = [&] { directory.Guard(sources.command); },
      .clean_up = [&] { directory.Remove(); },
      .kept_descriptor = directory.lock(),
  });
  if (!started) return fail(Fail(config::kFailure, started.error().message));
  if (*started != 0) return fail(static_cast<config::ExitStatus>(*started));
  const std::string& root = directory.root_for_command();
  ::setenv("PROMETHEUS_MULTIPROC_DIR", root.c_str(), 1);
  if (std::getenv("prometheus_multiproc_dir") != nullptr) ::setenv("prometheus_multiproc_dir", root.c_str(), 1);
  return BecomeServer(invocation.server);
}

}  // namespace multiproc::commands
