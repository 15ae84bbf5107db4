#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

#include <fmt/core.h>

#include "launcher.h"
#include "multiproc/base/file.h"
#include "multiproc/base/log.h"
#include "multiproc/host/process.h"

namespace multiproc::commands {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kTick(200);
constexpr milliseconds kFirstPause(1000);
constexpr milliseconds kLongestPause(60'000);

/// Like `fork`, but the new process is not one that the caller can wait for.
pid_t ForkOutOfSight() {
  // Orphans come back to the first process of a container. But `wait` passes over a child that has no exit signal.
  if (::getpid() == 1) return static_cast<pid_t>(::syscall(SYS_clone, 0, 0, 0, 0, 0));
  const pid_t between = ::fork();
  if (between == 0 && ::fork() != 0) std::_Exit(0);
  if (between > 0) ::waitpid(between, nullptr, 0);
  return between;
}

/// Lets go of the server's terminal, signals, pipes and sockets.
void Detach(std::initializer_list<int> kept) {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGIO, SIG_IGN);  // `ProbeLease` does this only once, and `RunDirectory` may have undone it.
  ::setsid();
  const int last = std::max(kept);
  for (int fd = 0; fd <= last; ++fd) {
    if (std::ranges::count(kept, fd) == 0) ::close(fd);
  }
  ::closefrom(last + 1);
}

/// Tells when the server has ended.
class CommandWatch {
 public:
  explicit CommandWatch(pid_t server)
      : pid_(server), process_(host::Find(server)), handle_(static_cast<int>(::syscall(SYS_pidfd_open, server, 0))) {}

  bool EndsWithin(milliseconds wait) const {
    pollfd handle{.fd = handle_.get(), .events = POLLIN};
    if (::poll(&handle, 1, static_cast<int>(wait.count())) > 0) return true;
    // Before Linux 5.3 there is no handle, and that only waited. A zombie still takes signals.
    return !handle_ && (process_ ? host::HasEnded(*process_) : ::kill(pid_, 0) != 0 && errno == ESRCH);
  }

 private:
  pid_t pid_;
  std::optional<host::Identity> process_;
  UniqueFd handle_;
};

class Supervisor {
 public:
  Supervisor(const Companion& companion, pid_t server) : companion_(companion), server_(server) {}

  /// `report` gets one byte: how the first start went.
  [[noreturn]] void Run(UniqueFd report) {
    ::prctl(PR_GET_NAME, companion_name_.data());
    ::prctl(PR_SET_NAME, host::kSupervisorName);
    host::AllowThreads();
    log::NeverBlock();
    companion_.prepare();
    Start(std::move(report));
    while (!server_.EndsWithin(kTick)) {
      companion_.tick();
      NoteExit();
      if (restart_at_ && Clock::now() >= *restart_at_) Start({});
    }
    if (child_ > 0) StopCompanion();
    companion_.clean_up();
    std::_Exit(0);
  }

 private:
  void Start(UniqueFd report) {
    restart_at_.reset();
    started_ = Clock::now();
    child_ = ::fork();
    if (child_ < 0) PlanRestart(SystemError("fork").message);
    if (child_ == 0) RunCompanion(std::move(report));
  }

  [[noreturn]] void RunCompanion(UniqueFd report) const noexcept {
    ::prctl(PR_SET_NAME, companion_name_.data());
    std::thread([this] {
      while (!server_.EndsWithin(10 * kTick)) {
      }
      ::kill(::getpid(), SIGTERM);
    }).detach();
    // When memory runs out, the kernel should take this process before the server.
    std::ignore = WriteAll(UniqueFd(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC)).get(), "1000");
    const auto tell = [&](int status) {
      if (report) std::ignore = WriteAll(report.get(), std::string(1, static_cast<char>(status)));
      report = {};
    };
    const int status = companion_.run(static_cast<bool>(report), [&] { tell(0); });
    tell(status);
    std::_Exit(status);
  }

  /// It has a deadline of its own, unless it is stuck before it has started.
  void StopCompanion() const {
    const auto deadline = Clock::now() + std::chrono::seconds(10);
    ::kill(child_, SIGTERM);
    ::kill(child_, SIGCONT);
    while (::waitpid(child_, nullptr, WNOHANG) == 0) {
      if (Clock::now() > deadline) ::kill(child_, SIGKILL);
      std::this_thread::sleep_for(milliseconds(5));
    }
  }

  void NoteExit() {
    int status = 0;
    if (child_ <= 0 || ::waitpid(child_, &status, WNOHANG) != child_) return;
    child_ = 0;
    if (WIFSIGNALED(status)) {
      PlanRestart(fmt::format("signal {}", WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != 0) {
      PlanRestart(fmt::format("status {}", WEXITSTATUS(status)));
    }
  }

  void PlanRestart(const std::string& cause) {
    if (Clock::now() - started_ > kLongestPause) pause_ = kFirstPause;
    log::Warn("the exporter has failed, and will be started again", {{"cause", cause}});
    restart_at_ = Clock::now() + pause_;
    pause_ = std::min(2 * pause_, kLongestPause);
  }

  const Companion& companion_;
  std::array<char, 16> companion_name_{};  ///< The supervisor takes another, so that `ps` tells the two apart.
  CommandWatch server_;
  pid_t child_ = 0;
  Clock::time_point started_;
  std::optional<Clock::time_point> restart_at_;
  milliseconds pause_ = kFirstPause;
};

}  // namespace

Status StandAsInit() {
  if (::getpid() != 1) return {};
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, &before);
  const pid_t child = ::fork();
  if (child <= 0) {
    ::sigprocmask(SIG_SETMASK, &before, nullptr);
    return child == 0 ? Status() : SystemError("fork");
  }
  for (siginfo_t signal{};;) {
    // What a terminal sends reaches the child by itself.
    if (::sigwaitinfo(&all, &signal) > 0 && signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL)
      ::kill(child, signal.si_signo);
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) std::_Exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
  }
}

Result<int> StartSupervisor(const Companion& companion) {
  auto pipe = MakePipe();
  if (!pipe) return pipe.error();
  const pid_t server = ::getpid();
  const pid_t forked = ForkOutOfSight();
  if (forked < 0) return SystemError("fork");
  if (forked == 0) {
    // If standard error was closed, the pipe may have taken its place.
    UniqueFd report(::fcntl(pipe->write.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    *pipe = {};
    Detach({STDERR_FILENO, report.get(), companion.kept_descriptor});
    Supervisor(companion, server).Run(std::move(report));
  }
  pipe->write = {};
  const auto report = ReadToEnd(pipe->read.get(), 1, std::nullopt);
  if (!report || report->empty()) return Error{"the exporter ended before it was listening"};
  return static_cast<int>(report->front());
}

}  // namespace multiproc::commands
