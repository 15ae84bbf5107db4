#include "multiproc/base/users.h"

#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <memory>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc {
namespace {

/// The user's line, as the host's own C library finds it. Empty if there is none.
Result<std::string> AskGetent(const std::string& name) {
  auto pipe = MakePipe();
  if (!pipe) return pipe.error();
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, pipe->write.get(), STDOUT_FILENO);
  const std::array<const char*, 5> words = {"/usr/bin/getent", "--", "passwd", name.c_str()};
  pid_t child = 0;
  const int failure = ::posix_spawn(&child, words[0], &actions, nullptr, const_cast<char**>(words.data()), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return {};
  pipe->write = {};
  auto line = ReadToEnd(pipe->read.get(), 1 << 16, Clock::now() + std::chrono::seconds(5));
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return line;
}

/// The C library's lookups may wait for LDAP or SSSD without end, so this reads the file alone.
template <typename Matches>
std::optional<std::pair<uid_t, std::string>> FindLocalUser(Matches matches) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen("/etc/passwd", "re"), std::fclose);
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer;
  while (file && ::fgetpwent_r(file.get(), &entry, buffer.data(), buffer.size(), &found) == 0) {
    if (matches(entry)) return std::pair(entry.pw_uid, entry.pw_name);
  }
  return std::nullopt;
}

}  // namespace

std::string UserName(uid_t user) {
  const auto local = FindLocalUser([&](const passwd& entry) { return entry.pw_uid == user; });
  return local ? local->second : "uid " + std::to_string(user);
}

Result<uid_t> FindUser(const std::string& name) {
  if (const auto local = FindLocalUser([&](const passwd& entry) { return entry.pw_name == name; })) return local->first;
  const auto line = AskGetent(name);
  if (!line) return Error{"cannot look up the user " + Quoted(name) + ": " + line.error().message};
  const auto fields = Split(*line, ':');
  if (const auto uid = fields.size() > 2 ? ParseNumber<uid_t>(fields[2]) : std::nullopt) return *uid;
  return Error{"there is no user " + Quoted(name)};
}

}  // namespace multiproc
