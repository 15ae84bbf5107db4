#include "multiproc/base/program.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "multiproc/base/file.h"

namespace multiproc {
namespace {

std::vector<char*> PointersTo(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

/// In a session of its own, with none of our descriptors, and with signals as they usually are.
Result<pid_t> Spawn(const Program& program, int output) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (program.takes_errors) ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int failure = ::posix_spawnp(&child, program.arguments.front().c_str(), &actions, &attributes,
                                     PointersTo(program.arguments).data(), PointersTo(program.environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return SystemError(program.arguments.front(), failure);
  return child;
}

/// It leaves the zombie, which keeps the number of its process group from being reused.
bool HasExited(pid_t child, ProgramRun& run) {
  siginfo_t ending{};
  if (::waitid(P_PID, child, &ending, WEXITED | WNOHANG | WNOWAIT) == 0 && ending.si_pid == 0) return false;
  if (ending.si_code == CLD_KILLED || ending.si_code == CLD_DUMPED) run.fate = ProgramRun::Fate::kSignalled;
  run.code = ending.si_status;
  return true;
}

}  // namespace

Result<ProgramRun> RunProgram(const Program& program) {
  const auto pipe = MakePipe();
  const Result<pid_t> child = pipe ? Spawn(program, pipe->write.get()) : pipe.error();
  if (!child) return child.error();
  ProgramRun run;
  std::array<char, 4096> buffer;
  // The end of the output tells nothing: it may close that early, or leave it to a child.
  for (bool is_over = false; !is_over;) {
    const bool has_exited = HasExited(*child, run);
    pollfd input{.fd = pipe->read.get(), .events = POLLIN};
    const ssize_t size =
        ::poll(&input, 1, has_exited ? 0 : 10) > 0 ? ::read(input.fd, buffer.data(), buffer.size()) : 0;
    if (size > 0) run.output.append(buffer.data(), static_cast<std::size_t>(size));
    if (has_exited && size <= 0) break;
    is_over = run.output.size() > program.limit || program.is_overdue();
    if (is_over)
      run.fate = run.output.size() > program.limit ? ProgramRun::Fate::kOverLimit : ProgramRun::Fate::kOverdue;
  }
  run.output.resize(std::min(run.output.size(), program.limit));
  ::kill(-*child, SIGKILL);
  // One that is stuck in a driver may never end.
  if (::waitpid(*child, nullptr, WNOHANG) == 0) std::thread(::waitpid, *child, nullptr, 0).detach();
  return run;
}

std::vector<std::string> Environment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) variables.emplace_back(*variable);
  return variables;
}

}  // namespace multiproc
