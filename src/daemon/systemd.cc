#include "multiproc/daemon/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>
#include <numeric>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc::daemon::systemd {
namespace {

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool NamesUs(const char* variable) { return ParseNumber<pid_t>(Variable(variable)) == ::getpid(); }

}  // namespace

void Notify(std::string_view state) {
  const std::string_view path = Variable("NOTIFY_SOCKET");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() > sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  const UniqueFd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), state.data(), state.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

std::optional<Clock::duration> WatchdogTimeout() {
  const auto microseconds = ParseNumber<std::int64_t>(Variable("WATCHDOG_USEC")).value_or(0);
  if (microseconds <= 0 || !(Variable("WATCHDOG_PID").empty() || NamesUs("WATCHDOG_PID"))) return std::nullopt;
  return std::chrono::microseconds(microseconds);
}

std::vector<int> ListeningSockets() {
  constexpr int kFirst = 3;
  std::vector<int> sockets(NamesUs("LISTEN_PID") ? ParseNumber<std::uint16_t>(Variable("LISTEN_FDS")).value_or(0) : 0);
  std::iota(sockets.begin(), sockets.end(), kFirst);
  return sockets;
}

void Disconnect() {
  for (const char* variable : {"NOTIFY_SOCKET", "WATCHDOG_USEC", "LISTEN_FDS"}) ::unsetenv(variable);
}

}  // namespace multiproc::daemon::systemd
