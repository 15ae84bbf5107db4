#include "multiproc/http/server.h"

#include <algorithm>
#include <cerrno>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/v6_only.hpp>

#include "multiproc/base/log.h"
#include "session.h"

namespace multiproc::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

error_code Bind(tcp::acceptor& acceptor, const tcp::endpoint& endpoint, bool both_families) {
  error_code error;
  if (acceptor.open(endpoint.protocol(), error) || acceptor.set_option(tcp::acceptor::reuse_address(true), error) ||
      (endpoint.address().is_v6() && acceptor.set_option(asio::ip::v6_only(!both_families), error)) ||
      acceptor.bind(endpoint, error) || acceptor.listen(tcp::acceptor::max_listen_connections, error)) {
    acceptor.close();
  }
  return error;
}

error_code Bind(tcp::acceptor& acceptor, const Address& address) {
  if (address.host.empty()) {
    const error_code error = Bind(acceptor, {tcp::v6(), address.port}, true);
    return error == asio::error::address_family_not_supported ? Bind(acceptor, {tcp::v4(), address.port}, false)
                                                              : error;
  }
  error_code error;
  const auto found = tcp::resolver(acceptor.get_executor())
                         .resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service, error);
  if (error) return error;
  tcp::endpoint chosen = found.begin()->endpoint();
  for (const auto& entry : found) {
    if (!chosen.address().is_v4() && entry.endpoint().address().is_v4()) chosen = entry.endpoint();
  }
  return Bind(acceptor, chosen, false);
}

class Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(asio::io_context& io, Host& host, const ListenerSpec& wanted)
      : spec(std::make_shared<ListenerSpec>(wanted)), acceptor(io), host_(host), pause_(io) {}

  void Start() {
    spec->closed = false;
    error_code ignored;
    const tcp::endpoint local = acceptor.local_endpoint(ignored);
    const std::string address = ToString({local.address().to_string(), local.port()});
    if (spec->rank) {
      log::Info("listening for a rank", {{"rank", std::to_string(*spec->rank)}, {"address", address}});
    } else if (!spec->view.empty()) {
      log::Info("listening for a view", {{"view", spec->view}, {"address", address}});
    } else {
      log::Info("listening", {{"address", address}});
    }
    Accept();
  }

  void Close() {
    spec->closed = true;
    error_code ignored;
    std::ignore = acceptor.close(ignored);
    pause_.cancel();
  }

  std::shared_ptr<ListenerSpec> spec;
  tcp::acceptor acceptor;

 private:
  void Accept() {
    acceptor.async_accept([self = shared_from_this()](error_code error, tcp::socket socket) {
      self->OnAccept(error, std::move(socket));
    });
  }

  void OnAccept(error_code error, tcp::socket socket) {
    if (error == asio::error::operation_aborted) return;
    if (!error && host_.pool.MakeRoom()) StartSession(host_, spec, std::move(socket));
    if (spec->closed) return;
    const bool out_of_descriptors = error.value() == EMFILE || error.value() == ENFILE;
    if (!error || (out_of_descriptors && host_.pool.EvictOne())) {
      Accept();
      return;
    }
    pause_.expires_after(std::chrono::milliseconds(50));
    pause_.async_wait([self = shared_from_this()](error_code cancelled) {
      if (!cancelled) self->Accept();
    });
  }

  Host& host_;
  asio::steady_timer pause_;
};

using Listeners = std::vector<std::shared_ptr<Listener>>;

void Reopen(const Listeners& listeners) {
  for (const auto& listener : listeners) {
    if (!listener->acceptor.is_open() && !Bind(listener->acceptor, listener->spec->address)) listener->Start();
  }
}

}  // namespace

struct Server::ServerState {
  asio::io_context& io;
  Host host;
  Listeners listeners;
  Listeners inherited;
};

Server::Server(asio::io_context& io, Handler handler, SecuritySource security)
    : state_(new ServerState{io, {std::move(handler), std::move(security), ConnectionPool(io), {}}}) {}

Server::~Server() { state_->host.authenticator.Stop(); }

Status Server::Listen(const std::vector<ListenerSpec>& specs, const Limits& limits) {
  Listeners leaving = state_->listeners;
  Listeners next;
  for (const ListenerSpec& spec : specs) {
    const auto same =
        std::ranges::find(leaving, spec.address, [](const auto& listener) { return listener->spec->address; });
    next.push_back(same != leaving.end() ? *same : std::make_shared<Listener>(state_->io, state_->host, spec));
    if (same != leaving.end()) leaving.erase(same);
  }

  Listeners opened;
  for (const auto& listener : next) {
    if (listener->acceptor.is_open()) continue;
    const Address& address = listener->spec->address;
    // The same port on a wider or narrower address cannot be bound beside the old one.
    for (const auto& old : leaving) {
      if (address.port != 0 && old->spec->address.port == address.port) old->Close();
    }
    if (const error_code error = Bind(listener->acceptor, address)) {
      for (const auto& undone : opened) undone->Close();
      Reopen(leaving);
      return Error{"cannot listen on " + ToString(address) + ": " + error.message(),
                   error == asio::error::address_in_use ? Cause::kInUse : Cause::kOther};
    }
    opened.push_back(listener);
  }

  for (const auto& old : leaving) {
    old->Close();
    old->spec->insecure = false;  // Its last connections are exempt from nothing.
  }
  for (std::size_t i = 0; i < specs.size(); ++i) *next[i]->spec = specs[i];
  for (const auto& listener : opened) listener->Start();
  state_->listeners = std::move(next);
  state_->host.pool.Configure(limits, specs.size());
  return {};
}

Status Server::Inherit(int fd) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  if (::getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0)
    return SystemError("the socket from systemd");
  if (address.ss_family != AF_INET && address.ss_family != AF_INET6) return Error{"the socket from systemd is not TCP"};
  auto listener = std::make_shared<Listener>(state_->io, state_->host, ListenerSpec{});
  error_code error;
  if (listener->acceptor.assign(address.ss_family == AF_INET ? tcp::v4() : tcp::v6(), fd, error)) {
    return Error{"the socket from systemd: " + error.message()};
  }
  listener->Start();
  state_->inherited.push_back(std::move(listener));
  return {};
}

void Server::Stop(std::function<void()> done) {
  for (const Listeners* listeners : {&state_->listeners, &state_->inherited}) {
    for (const auto& listener : *listeners) listener->Close();
  }
  state_->host.pool.Drain(std::move(done));
}

}  // namespace multiproc::http
