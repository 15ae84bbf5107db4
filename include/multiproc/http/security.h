#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/result.h"
#include "multiproc/http/message.h"

namespace multiproc::http {

struct TlsSettings {
  std::string certificate;  ///< These three are PEM.
  std::string key;
  std::string client_ca;
  bool request_certificate = false;
  bool require_certificate = false;
  bool verify_certificate = false;
  std::vector<std::string> allowed_sans;
  int min_version = 0x0303;  ///< As on the wire: 0x0303 is TLS 1.2.
  int max_version = 0x0304;
  std::vector<std::string> cipher_suites;  ///< By their IANA names.
  std::vector<std::string> curves;         ///< By OpenSSL's names.
  bool prefer_server_ciphers = true;
};

struct TlsContext;

/// Fails if the certificate, the key or a choice of algorithms is unusable.
Result<std::shared_ptr<TlsContext>> MakeTlsContext(const TlsSettings& settings);

/// What a client must get past, and what every reply carries.
struct Security {
  std::shared_ptr<TlsContext> tls;
  bool checks_clients = false;               ///< Whether `tls` demands a certificate from a trusted CA.
  std::map<std::string, std::string> users;  ///< With their bcrypt hashes. None lets everyone in.
  Headers headers;
};

bool IsBcryptHash(const std::string& hash);

}  // namespace multiproc::http
