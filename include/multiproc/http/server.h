#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "multiproc/base/limits.h"
#include "multiproc/http/address.h"
#include "multiproc/http/message.h"
#include "multiproc/http/security.h"

namespace boost::asio {
class io_context;
}

namespace multiproc::http {

struct ListenerSpec {
  Address address;
  std::optional<int> rank;  ///< For a rank's own port.
  std::string view;         ///< For a named view's own port.
  bool insecure = false;    ///< Exempt from TLS and passwords.
  bool closed = false;      ///< Set by the server, for the connections that outlast their listener.
};

/// Asked before each connection and each request, so that changes take effect at once. Never null.
using SecuritySource = std::function<std::shared_ptr<const Security>()>;

/// An HTTP/1.1 server, run by one thread at a time. Clients that stall cost a connection each, for a limited time.
class Server {
 public:
  Server(boost::asio::io_context& io, Handler handler, SecuritySource security);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  /// Makes these the listeners, leaving those that stay untouched. On an error the old ones remain.
  Status Listen(const std::vector<ListenerSpec>& specs, const Limits& limits);
  /// Serves a listening socket that was passed in, until `Stop`.
  Status Inherit(int fd);
  /// Stops accepting, and calls `done` once the replies under way are out or have had their time.
  void Stop(std::function<void()> done);

 private:
  struct ServerState;
  std::unique_ptr<ServerState> state_;
};

}  // namespace multiproc::http
