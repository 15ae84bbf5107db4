#pragma once

#include <memory>

#include "authenticator.h"
#include "connection_pool.h"
#include "multiproc/http/server.h"

namespace multiproc::http {

/// What all sessions share. It must outlive the running of their io_context.
struct Host {
  Handler handler;
  SecuritySource security;
  ConnectionPool pool;
  Authenticator authenticator;
};

/// Serves a connection until it ends. `listener` may change meanwhile, with a reload.
void StartSession(Host& host, std::shared_ptr<const ListenerSpec> listener, boost::asio::ip::tcp::socket socket);

}  // namespace multiproc::http
