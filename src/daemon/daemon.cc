#include "multiproc/daemon/daemon.h"

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <optional>
#include <thread>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "multiproc/base/clock.h"
#include "multiproc/base/file.h"
#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "multiproc/compaction/compactor.h"
#include "multiproc/config/web_config.h"
#include "multiproc/daemon/merge_worker.h"
#include "multiproc/daemon/signals.h"
#include "multiproc/daemon/systemd.h"
#include "multiproc/daemon/watchdog.h"
#include "multiproc/http/server.h"

namespace multiproc::daemon {
namespace {

namespace asio = boost::asio;
using systemd::Notify;

constexpr auto kShutdownDeadline = std::chrono::seconds(5);
/// As the shipped units have it.
constexpr auto kUsualWatchdogTimeout = std::chrono::seconds(60);

/// Compacts at the configured interval, on a thread and with a store of its own. To the rest of the
/// daemon it is no different from the `compact` command.
class CompactionTimer {
 public:
  /// `served` gives what to compact, if there is anything.
  CompactionTimer(std::function<std::optional<config::Config>()> served,
                  std::function<void(const compaction::Summary&)> on_done)
      : served_(std::move(served)), on_done_(std::move(on_done)) {}

  /// A run under the old configuration is asked to stop.
  void Configure(const config::Config& config);

 private:
  void Run(const std::stop_token& stop);

  std::function<std::optional<config::Config>()> served_;
  std::function<void(const compaction::Summary&)> on_done_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  config::Compaction settings_;
  std::stop_source current_run_;
  std::jthread thread_;
};

void CompactionTimer::Configure(const config::Config& config) {
  const std::lock_guard lock(mutex_);
  settings_ = config.compaction;
  std::exchange(current_run_, {}).request_stop();
  wake_.notify_one();
  if (config.compaction.enabled && !thread_.joinable())
    thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void CompactionTimer::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  auto last = Clock::now();
  std::vector<std::string> last_errors;
  while (!stop.stop_requested()) {
    const config::Compaction settings = settings_;
    std::stop_source run = current_run_;
    const auto reconfigured = [&] { return run.stop_requested(); };
    const bool woken = settings.enabled ? wake_.wait_until(lock, stop, last + settings.interval, reconfigured)
                                        : wake_.wait(lock, stop, reconfigured);
    if (woken || stop.stop_requested()) continue;

    lock.unlock();
    const std::stop_callback pass_on(stop, [&] { run.request_stop(); });
    const std::optional<config::Config> served = served_();
    const compaction::Summary summary =
        served ? compaction::Compact(*served, {.stop = run.get_token()}) : compaction::Summary();
    if (summary.folded + summary.removed > 0) {
      log::Info("compacted", {{"folded", std::to_string(summary.folded)},
                              {"removed", std::to_string(summary.removed)},
                              {"bytes_freed", std::to_string(summary.bytes_freed)}});
    }
    if (!run.stop_requested()) {
      if (std::exchange(last_errors, summary.errors) != summary.errors && !summary.errors.empty()) {
        log::Error("compaction failed", {{"error", Join(summary.errors, "; ")}});
      }
      on_done_(summary);
    }
    last = Clock::now();
    lock.lock();
  }
}

/// Runs the network thread, and wires the server, the worker, signals and systemd together.
class Daemon {
 public:
  Daemon(const config::Invocation& invocation, const config::Config& config)
      : invocation_(invocation),
        web_config_(invocation.web_config_file),
        server_(io_, std::bind_front(&Daemon::Handle, this), [this] { return web_config_.Current(); }),
        worker_(config, invocation, relay_,
                [first = true](const std::string& status) mutable {
                  Notify((std::exchange(first, false) ? "READY=1\nSTATUS=" : "STATUS=") + status);
                }),
        compaction_(std::bind_front(&MergeWorker::Served, &worker_),
                    std::bind_front(&MergeWorker::RecordCompaction, &worker_)) {}

  Status Run(const config::Config& config, const std::function<void()>& on_listening) {
    if (const Status loaded = web_config_.Load(); !loaded)
      return Error{loaded.error().message, Cause::kBadConfiguration};
    Status listening = InheritSockets();
    if (listening) listening = server_.Listen(Listeners(config), config.limits);
    if (!listening) return listening;

    log::Info("started", {{"version", std::string(Version())},
                          {"pid", std::to_string(::getpid())},
                          {"root", config.layout.RootsText()},
                          {"profile", config.profile}});
    on_listening();
    worker_.Start();
    compaction_.Configure(config);
    signals_.Start();
    watchdog_.Start(systemd::WatchdogTimeout().value_or(kUsualWatchdogTimeout));
    relay_.Run();
    return {};
  }

 private:
  Status InheritSockets() {
    if (inherited_.empty() && invocation_.systemd_socket)
      return Error{"--web.systemd-socket is set, but systemd passed no socket"};
    for (const int socket : inherited_) {
      if (Status taken = server_.Inherit(socket); !taken) return taken;
    }
    return {};
  }

  std::vector<http::ListenerSpec> Listeners(const config::Config& config) const {
    std::vector<http::ListenerSpec> listeners;
    for (const http::Address& address : config.listen) {
      if (inherited_.empty()) listeners.push_back({address});
    }
    for (const auto& [rank, address] : config.rank_listen)
      listeners.push_back({.address = address, .rank = rank, .insecure = config.rank_listen_insecure});
    for (const auto& [view, port] : config.view_ports)
      listeners.push_back({.address = port.address, .view = view, .insecure = port.insecure});
    return listeners;
  }

  void Handle(const http::Request& request, http::Respond respond) {
    auto routed = endpoints::Route(request, {worker_.ready(), invocation_.enable_lifecycle, watchdog_.stuck()});
    if (auto* wanted = std::get_if<endpoints::DataRequest>(&routed)) {
      worker_.Submit(std::move(*wanted), std::move(respond));
    } else if (auto* response = std::get_if<http::Response>(&routed)) {
      respond(std::move(*response));
    } else {
      Reload([respond = std::move(respond)](const Status& outcome) {
        respond(outcome ? http::Response::Line(200, "Reloaded") : http::Response::Line(500, outcome.error().message));
      });
    }
  }

  /// All of the new configuration applies, or none of it.
  Status Apply(const Result<config::Config>& config, config::WebConfig web_config, const Status& web_loaded) {
    if (!config) return config.error();
    if (!web_loaded) return web_loaded;
    if (is_stopping_) return Error{"the daemon is stopping"};
    if (Status listening = server_.Listen(Listeners(*config), config->limits); !listening) return listening;
    web_config_ = std::move(web_config);
    worker_.Reconfigure(*config);
    compaction_.Configure(*config);
    return {};
  }

  /// `done` is called once scrapes see the outcome.
  void Reload(std::function<void(const Status&)> done) {
    Notify("RELOADING=1");
    // Files and directory services may be slow, so the network's thread does not wait for them.
    asio::post(loader_, [this, web_config = web_config_, done = std::move(done)]() mutable {
      auto config = config::Load(invocation_.sources);
      Status web_loaded = config ? web_config.Load() : Status();
      asio::post(io_, [this, config = std::move(config), web_config = std::move(web_config),
                       web_loaded = std::move(web_loaded), done = std::move(done)]() mutable {
        Announce(Apply(config, std::move(web_config), web_loaded), std::move(done));
      });
    });
  }

  void Announce(Status outcome, std::function<void(const Status&)> done) {
    worker_.Post([outcome = std::move(outcome), done = std::move(done)](endpoints::Telemetry& telemetry) {
      telemetry.RecordReload(static_cast<bool>(outcome));
      if (outcome) {
        log::Info("configuration reloaded");
      } else {
        log::Error("reload failed; keeping the old configuration", {{"error", outcome.error().message}});
      }
      Notify("READY=1");
      done(outcome);
    });
  }

  void Stop() {
    is_stopping_ = true;
    log::Info("stopping");
    Notify("STOPPING=1");
    shutdown_deadline_ = ExitUnlessStoppedWithin(kShutdownDeadline);
    worker_.PrepareToStop();
    server_.Stop([this] { io_.stop(); });
  }

  // Destroyed from the bottom up: each thread stops before what it calls into.
  std::jthread shutdown_deadline_;
  const config::Invocation& invocation_;
  bool is_stopping_ = false;
  const std::vector<int> inherited_ = systemd::ListeningSockets();
  asio::io_context io_{1};
  Relay relay_{io_};
  SignalWatch signals_{
      io_,
      [this](SignalWatch::Answer answer) {
        Reload([answer = std::move(answer)](const Status& outcome) { answer(static_cast<bool>(outcome)); });
      },
      [this] { Stop(); }};
  Watchdog watchdog_{io_, [this](std::function<void()> done) { worker_.Ping(std::move(done)); },
                     [] { Notify("WATCHDOG=1"); }};
  config::WebConfig web_config_;
  http::Server server_;
  MergeWorker worker_;
  CompactionTimer compaction_;
  asio::thread_pool loader_{1};
};

}  // namespace

Status Serve(const config::Invocation& invocation, const config::Config& config,
             const std::function<void()>& on_listening) {
  std::signal(SIGPIPE, SIG_IGN);
  log::NeverBlock();
  return Daemon(invocation, config).Run(config, on_listening);
}

}  // namespace multiproc::daemon
