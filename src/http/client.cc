#include "multiproc/http/client.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/host_name_verification.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>
#include <fmt/format.h>
#include <openssl/evp.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"

namespace multiproc::http {
namespace {

namespace asio = boost::asio;
namespace wire = boost::beast::http;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::urls::url;

std::string EncodeBase64(const std::string& bytes) {
  std::string text((2 * bytes.size()) + 4, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
  return text;
}

wire::request<wire::string_body> RequestFor(const Call& call, const url& target) {
  wire::request<wire::string_body> request(call.json ? wire::verb::post : wire::verb::get,
                                           std::string(target.encoded_target()), 11, call.json.value_or(""));
  request.set(wire::field::host, std::string(target.encoded_host_and_port()));
  request.set(wire::field::user_agent, fmt::format("multiproc-exporter/{}", Version()));
  if (call.json) request.set(wire::field::content_type, "application/json");
  for (const auto& [name, value] : call.headers) request.set(name, value);
  request.keep_alive(false);
  if (target.has_userinfo())
    request.set(wire::field::authorization, "Basic " + EncodeBase64(target.user() + ':' + target.password()));
  request.prepare_payload();
  return request;
}

template <typename Stream>
asio::awaitable<void> Exchange(Stream& stream, const Call& call, const url& target, CallResult& result) {
  const auto request = RequestFor(call, target);
  co_await wire::async_write(stream, request, use_awaitable);
  boost::beast::flat_buffer buffer(1 << 20);
  buffer.reserve(std::min<std::size_t>(call.limit, 64 << 10));
  wire::response_parser<wire::string_body> parser;
  parser.body_limit(call.limit);
  co_await wire::async_read_header(stream, buffer, parser, use_awaitable);
  wire::response<wire::string_body>& reply = parser.get();
  if (call.reads_any_body || reply.result() == wire::status::ok)
    co_await wire::async_read(stream, buffer, parser, use_awaitable);
  result.status = reply.result_int();
  result.reason = std::string(reply.reason());
  result.location = std::string(reply[wire::field::location]);
  result.body = std::move(reply.body());
}

/// Throws on a failure of the network, of TLS or of HTTP.
asio::awaitable<void> Perform(Call call, CallResult& result) {
  const auto executor = co_await asio::this_coro::executor;
  const url target = boost::urls::parse_uri(call.url).value();
  const bool secure = target.scheme_id() == boost::urls::scheme::https;
  const std::string host = target.host_address();
  const std::string port = target.port().empty() ? (secure ? "443" : "80") : std::string(target.port());
  const bool is_name = target.host_type() == boost::urls::host_type::name;
  tcp::resolver resolver(executor);
  tcp::resolver::results_type addresses;
  // Only a name may need a wait, and so is worth the trip to the resolver's thread.
  if (is_name) {
    addresses = co_await resolver.async_resolve(host, port, use_awaitable);
  } else {
    addresses = resolver.resolve(host, port, tcp::resolver::numeric_host);
  }
  boost::beast::tcp_stream connection(executor);
  connection.expires_at(call.deadline);
  co_await connection.async_connect(addresses, use_awaitable);
  result.connected = true;
  if (!secure) co_return co_await Exchange(connection, call, target, result);

  asio::ssl::context context(asio::ssl::context::tls_client);
  call.ca_file.empty() ? context.set_default_verify_paths() : context.load_verify_file(call.ca_file);
  asio::ssl::stream<boost::beast::tcp_stream&> stream(connection, context);
  stream.set_verify_mode(asio::ssl::verify_peer);
  stream.set_verify_callback(asio::ssl::host_name_verification(host));
  if (is_name) SSL_set_tlsext_host_name(stream.native_handle(), host.c_str());
  co_await stream.async_handshake(asio::ssl::stream_base::client, use_awaitable);
  co_await Exchange(stream, call, target, result);
}

Error Describe(const boost::system::error_code& code) {
  if (code == boost::beast::error::timeout) return {"timed out", Cause::kTimedOut};
  const bool of_http = code.category() == make_error_code(wire::error::body_limit).category();
  return {(of_http ? "its reply is not whole HTTP: " : "") + code.message(),
          code == wire::error::body_limit ? Cause::kTooLarge : Cause::kOther,
          code.category() == boost::system::system_category() ? code.value() : 0};
}

CallResult SendAndWait(const Call& call) {
  CallResult result{.failure = {"timed out", Cause::kTimedOut}};
  asio::io_context io;
  Send(io, call, [&](CallResult ended) { result = std::move(ended); });
  io.run_until(call.deadline);
  return result;
}

/// Where a redirect leads. Credentials go along only to the same scheme and port.
Result<url> Follow(const url& from, std::string_view location) {
  const auto reference = boost::urls::parse_uri_reference(location);
  url to;
  if (!reference || !boost::urls::resolve(from, *reference, to) || !NamesServer(to.buffer()) ||
      to.host() != from.host())
    return Error{"it redirects away from its host, to " + Quoted(WithoutCredentials(location))};
  if (from.has_userinfo() && to.scheme_id() == from.scheme_id() && to.port() == from.port())
    to.set_encoded_userinfo(from.encoded_userinfo());
  return to;
}

}  // namespace

bool IsUrl(std::string_view text) {
  const std::string start = Lowercase(text.substr(0, std::string_view("https://").size()));
  return start.starts_with("http://") || start.starts_with("https://");
}

std::string WithoutCredentials(std::string_view url) {
  // Not by the parser, as a password with a character that needs escaping is one reason for it to fail.
  const std::size_t host = url.find("//");
  const std::size_t at = url.rfind('@');
  if (host == std::string_view::npos || at == std::string_view::npos || at < host) return std::string(url);
  return std::string(url.substr(0, host + 2)).append(url.substr(at + 1));
}

bool NamesServer(std::string_view url) {
  const auto target = boost::urls::parse_uri(url);
  return target && IsUrl(url) && !target->host().empty() &&
         (target->port().empty() || ParseNumber<std::uint16_t>(target->port()));
}

void Send(asio::io_context& io, Call call, std::function<void(CallResult)> done) {
  const auto result = std::make_shared<CallResult>();
  asio::co_spawn(io, Perform(std::move(call), *result),
                 [result, done = std::move(done)](const std::exception_ptr& thrown) {
                   try {
                     if (thrown) std::rethrow_exception(thrown);
                   } catch (const boost::system::system_error& failure) {
                     result->failure = Describe(failure.code());
                   }
                   done(std::move(*result));
                 });
}

Result<std::string> Scrape(const std::string& url, Clock::time_point deadline, std::size_t limit) {
  constexpr int kMostRedirects = 5;
  if (!NamesServer(url)) return Error{"it is not a valid URL"};
  boost::urls::url target(url);
  if (target.path().empty()) target.set_path("/metrics");
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    CallResult reply = SendAndWait({.url = std::string(target.buffer()),
                                    .headers = {{"Accept", "text/plain;version=0.0.4,*/*;q=0.1"}},
                                    .deadline = deadline,
                                    .limit = limit,
                                    .reads_any_body = false});
    if (reply.status == 0) return reply.failure;
    if (reply.status == 200) return std::move(reply.body);
    if (wire::to_status_class(reply.status) != wire::status_class::redirection || reply.location.empty())
      return Error{fmt::format("it answers {} {}", reply.status, reply.reason)};
    auto next = Follow(target, reply.location);
    if (!next) return next.error();
    target = std::move(*next);
  }
  return Error{"it keeps redirecting"};
}

}  // namespace multiproc::http
