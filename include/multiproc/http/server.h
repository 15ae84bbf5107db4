#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/limits.h"
#include "multiproc/base/result.h"
#include "multiproc/http/message.h"

namespace boost::asio {
class io_context;
}

namespace multiproc::http {

/// A certificate that vouches for clients.
struct Authority {
  std::string certificate;  ///< DER.
  std::string public_key;   ///< The same after a renewal.

  bool operator==(const Authority&) const = default;
};

/// Fails unless `pem` has a certificate.
Result<std::vector<Authority>> ReadAuthorities(const std::string& pem);

struct TlsSettings {
  std::string certificate;  ///< This and the key are PEM.
  std::string key;
  std::vector<Authority> authorities;
  bool request_certificate = false;
  bool require_certificate = false;
  bool verify_certificate = false;
  std::optional<std::vector<std::string>> allowed_sans;  ///< An empty list admits nobody.
  int min_version = 0x0303;                              ///< As on the wire: 0x0303 is TLS 1.2.
  int max_version = 0x0304;
  std::vector<std::string> cipher_suites;  ///< By their IANA names.
  std::vector<std::string> curves;         ///< By OpenSSL's names.
  bool prefer_server_ciphers = true;
};

/// Whether a suite is on when `cipher_suites` names none.
bool IsDefaultSuite(const std::string& suite);

struct TlsContext;

/// Fails if the certificate, the key or a choice of algorithms is unusable.
Result<std::shared_ptr<TlsContext>> MakeTlsContext(const TlsSettings& settings);

/// What a client must get past, and what every reply carries.
struct Security {
  std::shared_ptr<TlsContext> tls;
  std::map<std::string, std::string> users;  ///< With their bcrypt hashes. None lets everyone in.
  Headers headers;
};

bool IsBcryptHash(const std::string& hash);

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
