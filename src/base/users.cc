#include "multiproc/base/users.h"

#include <pwd.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc {
namespace {

/// The user's line, as the host's own C library finds it. Empty if there is none.
std::string AskGetent(const std::string& name) {
  auto pipe = MakePipe();
  if (!pipe) return {};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, pipe->write.get(), STDOUT_FILENO);
  const std::array<const char*, 5> words = {"/usr/bin/getent", "--", "passwd", name.c_str()};
  pid_t child = 0;
  const int failure = ::posix_spawn(&child, words[0], &actions, nullptr, const_cast<char**>(words.data()), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) return {};
  pipe->write = {};
  const auto line = ReadToEnd(pipe->read.get(), 1 << 16, std::nullopt);
  pipe->read = {};
  ::waitpid(child, nullptr, 0);
  return line ? *line : "";
}

}  // namespace

std::string UserName(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer;
  ::getpwuid_r(user, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : "uid " + std::to_string(user);
}

std::optional<uid_t> FindUser(const std::string& name) {
  if (const passwd* user = ::getpwnam(name.c_str())) return user->pw_uid;
  // The static program reads only /etc/passwd, and a configuration may name a user from LDAP or SSSD.
  const std::string line = AskGetent(name);
  const auto fields = Split(line, ':');
  return fields.size() > 2 ? ParseNumber<uid_t>(fields[2]) : std::nullopt;
}

}  // namespace multiproc
