#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/result.h"
#include "multiproc/http/message.h"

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

}  // namespace multiproc::http
