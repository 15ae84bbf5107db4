#include "session.h"

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>

#include "multiproc/base/log.h"

namespace multiproc::http {
namespace {

namespace asio = boost::asio;
namespace wire = boost::beast::http;
using namespace std::chrono_literals;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Stage = Connection::Stage;
using WireRequest = wire::request<wire::string_body>;

constexpr auto kAwait = asio::as_tuple(asio::use_awaitable);
/// Well above any scrape interval.
constexpr auto kIdleTimeout = 10min;
constexpr auto kAnswerTimeout = 10min;

/// Calls `start` with a callback, and awaits the value that any thread passes to that callback.
template <typename T, typename Start>
awaitable<T> Callback(asio::any_io_executor executor, Start& start) {
  return asio::async_initiate<const asio::use_awaitable_t<>&, void(T)>(
      [executor = std::move(executor), &start](auto handler) {
        auto held = std::make_shared<decltype(handler)>(std::move(handler));
        start([executor, held](T value) {
          asio::post(executor, [resume = std::move(*held), value = std::move(value)]() mutable {
            std::move(resume)(std::move(value));
          });
        });
      },
      asio::use_awaitable);
}

std::string Joined(const WireRequest& request, wire::field field) {
  std::string joined;
  for (auto [line, end] = request.equal_range(field); line != end; ++line) {
    if (!joined.empty()) joined += ',';
    joined.append(line->value().data(), line->value().size());
  }
  return joined;
}

/// What to tell a client whose request could not be read. Nothing if it has gone.
std::optional<Response> Refusal(error_code error) {
  if (error == asio::error::operation_aborted) return Response::Line(408, "the request took too long");
  if (error == wire::error::header_limit || error == wire::error::buffer_overflow)
    return Response::Line(431, "the request's header is too large");
  if (error == wire::error::body_limit) return Response::Line(413, "the request's body is too large");
  if (error == wire::error::end_of_stream || error.category() != error_code(wire::error::bad_method).category())
    return std::nullopt;
  return Response::Line(400, "malformed request: " + error.message());
}

class Session {
 public:
  Session(Host& host, std::shared_ptr<const ListenerSpec> listener, std::shared_ptr<Connection> connection)
      : host_(host), listener_(std::move(listener)), connection_(std::move(connection)) {}

  awaitable<void> Run() {
    security_ = CurrentSecurity();
    tls_ = security_->tls;
    if (!tls_) {
      co_await Serve(connection_->socket);
    } else {
      asio::ssl::stream<tcp::socket&> stream(connection_->socket, tls_->context);
      const auto [failed] = co_await stream.async_handshake(asio::ssl::stream_base::server, kAwait);
      if (failed || !tls_->Admits(stream.native_handle())) {
        log::Debug("TLS client refused", {{"reason", failed ? failed.message() : "no allowed SAN"}});
      } else {
        co_await Serve(stream);
        connection_->Enter(Stage::kClosing, 1s);
        co_await stream.async_shutdown(kAwait);
      }
    }
    co_await Linger();
  }

 private:
  std::shared_ptr<const Security> CurrentSecurity() const {
    static const auto none = std::make_shared<const Security>();
    return listener_->insecure ? none : host_.security();
  }

  template <typename Stream>
  awaitable<void> Serve(Stream& stream) {
    boost::beast::flat_buffer buffer(host_.pool.limits().bytes_per_request + kReadBytes);
    for (bool keep_alive = true; keep_alive && connection_->open;) {
      if (buffer.size() == 0) {
        const auto [error, size] = co_await stream.async_read_some(buffer.prepare(kReadBytes), kAwait);
        if (error) co_return;
        buffer.commit(size);
      }
      const Limits limits = host_.pool.limits();
      connection_->Enter(Stage::kAwaitingClient, limits.request_timeout);
      wire::request_parser<wire::string_body> parser;
      parser.header_limit(static_cast<std::uint32_t>(limits.bytes_per_request));
      parser.body_limit(limits.bytes_per_request);
      const error_code error = co_await Read(stream, buffer, parser);
      const WireRequest& request = parser.get();

      security_ = CurrentSecurity();
      // A connection made under other TLS settings must meet the present ones: it has to be made anew.
      if (!(tls_ ? security_->tls && tls_->AdmitsSameClients(*security_->tls) : !security_->tls)) co_return;
      std::optional<Response> response = Refusal(error);
      if (!error) response = co_await Answer(request);
      if (!response) co_return;
      if (!host_.pool.HasRoomFor(*response->body)) {
        response = Response::Line(503, "too many replies are still being read; try again");
        response->headers.emplace_back("Retry-After", "1");
      }

      keep_alive =
          !error && request.keep_alive() && !host_.pool.draining() && tls_ == security_->tls && !listener_->closed;
      const bool written = co_await Write(stream, request, *response, keep_alive);
      if (!written) co_return;
      connection_->Enter(Stage::kAwaitingClient, kIdleTimeout);
    }
  }

  template <typename Stream>
  awaitable<error_code> Read(Stream& stream, boost::beast::flat_buffer& buffer,
                             wire::request_parser<wire::string_body>& parser) {
    // Most requests have arrived whole. Beast's own read would take a turn of the loop to see that.
    error_code error;
    std::size_t size = parser.put(buffer.data(), error);
    buffer.consume(size);
    if (!parser.is_done() && (!error || error == wire::error::need_more)) {
      connection_->mid_request = true;
      const auto [read_error, more] = co_await wire::async_read(stream, buffer, parser, kAwait);
      connection_->mid_request = false;
      error = read_error;
      size += more;
    }
    // Beast holds the request line and the fields to the limit separately.
    if (!error && size - parser.get().body().size() > host_.pool.limits().bytes_per_request)
      error = wire::error::header_limit;
    co_return error;
  }

  awaitable<Response> Answer(const WireRequest& wire_request) {
    if (!security_->users.empty()) {
      const bool admitted = co_await Authenticate(wire_request);
      if (!admitted) {
        ++failures_;
        Response refusal = Response::Line(401, "Unauthorized");
        refusal.headers.emplace_back("WWW-Authenticate", "Basic realm=\"multiproc-exporter\"");
        co_return refusal;
      }
    }
    Request request;
    request.method = std::string(wire_request.method_string());
    request.target = std::string(wire_request.target());
    request.accept = Joined(wire_request, wire::field::accept);
    request.accept_encoding = Joined(wire_request, wire::field::accept_encoding);
    request.authority = Authority(wire_request);
    request.tls = tls_ != nullptr;
    request.rank = listener_->rank;
    request.view = listener_->view;
    connection_->Enter(Stage::kAnswering, kAnswerTimeout);
    auto start = [&](Respond respond) { host_.handler(request, std::move(respond)); };
    co_return co_await Callback<Response>(connection_->socket.get_executor(), start);
  }

  awaitable<bool> Authenticate(const WireRequest& request) {
    const auto attempt = Authenticator::Parse(Joined(request, wire::field::authorization), *security_);
    if (!attempt) co_return false;
    if (const auto verdict = host_.authenticator.Recall(*attempt)) co_return *verdict;
    error_code ignored;
    const Authenticator::Client client{connection_->socket.remote_endpoint(ignored).address().to_string(), failures_,
                                       connection_->open};
    connection_->Enter(Stage::kAwaitingClient, kAnswerTimeout);
    auto start = [&](std::function<void(bool)> done) { host_.authenticator.Verify(*attempt, client, std::move(done)); };
    co_return co_await Callback<bool>(connection_->socket.get_executor(), start);
  }

  std::string Authority(const WireRequest& request) const {
    std::string host = Joined(request, wire::field::host);
    if (!host.empty() && (ParseAddress(host) || ParseAddress(host + ":80"))) return host;
    error_code ignored;
    const tcp::endpoint local = connection_->socket.local_endpoint(ignored);
    return ToString({local.address().to_string(), local.port()});
  }

  template <typename Stream>
  awaitable<bool> Write(Stream& stream, const WireRequest& request, const Response& response, bool keep_alive) {
    wire::response<wire::span_body<const char>> message;
    message.version(request.version() == 10 ? 10 : 11);
    message.result(response.status);
    message.keep_alive(keep_alive);
    for (const auto& [name, value] : response.headers) message.insert(name, value);
    for (const auto& [name, value] : security_->headers) message.set(name, value);
    const std::string_view body = response.body->view();
    message.content_length(body.size());
    if (request.method() != wire::verb::head) message.body() = {body.data(), body.size()};
    connection_->reply = response.body.get();

    wire::response_serializer<wire::span_body<const char>> serializer(message);
    error_code error;
    while (!error && !serializer.is_done()) {
      // The time allowed is for some progress, not for the whole reply.
      connection_->Enter(Stage::kWriting, host_.pool.limits().request_timeout);
      serializer.limit(host_.pool.BytesPerWrite());
      std::tie(error, std::ignore) = co_await wire::async_write_some(stream, serializer, kAwait);
    }
    connection_->reply = nullptr;
    co_return !error;
  }

  /// Closing with input unread would reset the connection, and could cost the client our last reply.
  awaitable<void> Linger() {
    connection_->Enter(Stage::kClosing, 1s);
    error_code error;
    std::ignore = connection_->socket.shutdown(tcp::socket::shutdown_send, error);
    std::vector<char> discarded(kReadBytes);
    while (!error)
      std::tie(error, std::ignore) = co_await connection_->socket.async_read_some(asio::buffer(discarded), kAwait);
  }

  static constexpr std::size_t kReadBytes = 2048;

  Host& host_;
  std::shared_ptr<const ListenerSpec> listener_;
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<const Security> security_;
  std::shared_ptr<TlsContext> tls_;
  unsigned failures_ = 0;
};

awaitable<void> RunSession(Session session) { co_await session.Run(); }

}  // namespace

void StartSession(Host& host, std::shared_ptr<const ListenerSpec> listener, tcp::socket socket) {
  error_code ignored;
  std::ignore = socket.set_option(tcp::no_delay(true), ignored);
  const auto connection = std::make_shared<Connection>(std::move(socket));
  host.pool.Add(connection);
  asio::co_spawn(connection->socket.get_executor(), RunSession({host, std::move(listener), connection}),
                 [&host, connection](const std::exception_ptr& failure) {
                   host.pool.Close(*connection);
                   if (failure) log::Warn("a connection failed unexpectedly");
                 });
}

}  // namespace multiproc::http
