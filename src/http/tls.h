#pragma once

#include <string>
#include <vector>

#include <boost/asio/ssl/context.hpp>

#include "multiproc/http/security.h"

namespace multiproc::http {

struct TlsContext {
  boost::asio::ssl::context context{boost::asio::ssl::context::tls_server};
  std::vector<std::string> allowed_sans;

  std::string client_policy;  ///< All the settings that decide who may connect.

  bool AdmitsSameClients(const TlsContext& other) const { return client_policy == other.client_policy; }
  /// Whether the client of a finished handshake has one of the allowed names, if any are set.
  bool Admits(SSL* connection) const;
};

}  // namespace multiproc::http
