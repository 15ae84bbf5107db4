#include "multiproc/daemon/signals.h"

#include <sys/signalfd.h>

#include <csignal>

#include <fmt/core.h>

#include "multiproc/base/file.h"

namespace multiproc::daemon {
namespace {

/// It carries a `Message` each way. A process that does not expect it ignores it.
constexpr int kMessageSignal = SIGURG;
enum Message : int { kReload = 1, kAccepted, kRefused };

bool Send(pid_t process, Message message) { return ::sigqueue(process, kMessageSignal, {.sival_int = message}) == 0; }

sigset_t Block(std::initializer_list<int> signals) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : signals) ::sigaddset(&set, signal);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return set;
}

}  // namespace

SignalWatch::SignalWatch(boost::asio::io_context& io, std::function<void(Answer)> reload, std::function<void()> stop)
    : pending_(io), reload_(std::move(reload)), stop_(std::move(stop)) {
  const sigset_t set = Block({SIGTERM, SIGINT, SIGHUP, kMessageSignal});
  pending_.assign(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
}

void SignalWatch::Start() {
  pending_.async_wait(boost::asio::posix::descriptor_base::wait_read, [this](boost::system::error_code cancelled) {
    if (!cancelled) Dispatch();
  });
}

void SignalWatch::Dispatch() {
  signalfd_siginfo signal{};
  while (::read(pending_.native_handle(), &signal, sizeof signal) > 0) {
    if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT) {
      stop_();
      return;
    }
    if (signal.ssi_signo == SIGHUP) {
      reload_([](bool) {});
    } else if (signal.ssi_code == SI_QUEUE && signal.ssi_int == kReload) {
      const auto sender = static_cast<pid_t>(signal.ssi_pid);
      reload_([sender](bool accepted) { Send(sender, accepted ? kAccepted : kRefused); });
    }
  }
  Start();
}

Status RequestReload(pid_t daemon, std::chrono::seconds timeout) {
  const sigset_t set = Block({kMessageSignal});
  // The daemon may signal only processes of its own user, so the superuser takes that as its real one.
  if (const auto process = Stat(fmt::format("/proc/{}", daemon)); process && ::geteuid() == 0)
    std::ignore = ::setreuid(process->owner, 0);
  if (!Send(daemon, kReload)) return SystemError(fmt::format("cannot signal the process {}", daemon));
  const timespec wait{.tv_sec = timeout.count()};
  siginfo_t answer{};
  while (::sigtimedwait(&set, &answer, &wait) > 0 || errno == EINTR) {
    if (answer.si_pid != daemon || answer.si_code != SI_QUEUE) continue;
    if (answer.si_value.sival_int == kAccepted) return {};
    return Error{"the daemon refused the configuration, and keeps the old one; its log says why",
                 Cause::kBadConfiguration};
  }
  return Error{fmt::format("the process {} did not answer in {} s; is it the daemon?", daemon, timeout.count()),
               Cause::kTimedOut};
}

}  // namespace multiproc::daemon
