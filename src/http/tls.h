#pragma once

#include <string>
#include <vector>

#include <boost/asio/ssl/context.hpp>

#include "multiproc/http/security.h"

namespace multiproc::http {

struct TlsContext {
  boost::asio::ssl::context context{boost::asio::ssl::context::tls_server};
  TlsSettings settings;

  bool AdmitsSameClients(const TlsContext& other) const;
  /// Whether the client of a finished handshake has one of the allowed names, if any are set.
  bool Admits(SSL* connection) const;
};

}  // namespace multiproc::http
