#include <boost/asio/co_spawn.hpp>
#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/host_name_verification.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/url.hpp>
#include <fmt/format.h>
#include <openssl/evp.h>

#include "multiproc/base/file.h"
#include "multiproc/base/text.h"
#include "multiproc/http/message.h"

namespace multiproc::http {
namespace {

namespace asio = boost::asio;
namespace wire = boost::beast::http;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::urls::url;
using WireReply = wire::response<wire::string_body>;

std::string EncodeBase64(const std::string& bytes) {
  std::string text((2 * bytes.size()) + 4, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
  return text;
}

wire::request<wire::empty_body> RequestFor(const url& target) {
  wire::request<wire::empty_body> request(wire::verb::get, std::string(target.encoded_target()), 11);
  request.set(wire::field::host, std::string(target.encoded_host_and_port()));
  request.set(wire::field::user_agent, fmt::format("multiproc-exporter/{}", Version()));
  request.set(wire::field::accept, "text/plain;version=0.0.4,*/*;q=0.1");
  request.keep_alive(false);
  if (target.has_userinfo())
    request.set(wire::field::authorization, "Basic " + EncodeBase64(target.user() + ':' + target.password()));
  return request;
}

template <typename Stream>
asio::awaitable<WireReply> Exchange(Stream& stream, const url& target, std::size_t limit) {
  const auto request = RequestFor(target);
  co_await wire::async_write(stream, request, use_awaitable);
  boost::beast::flat_buffer buffer(1 << 20);
  buffer.reserve(64 << 10);
  wire::response_parser<wire::string_body> parser;
  parser.body_limit(limit);
  co_await wire::async_read_header(stream, buffer, parser, use_awaitable);
  if (parser.get().result() == wire::status::ok) co_await wire::async_read(stream, buffer, parser, use_awaitable);
  co_return parser.release();
}

/// Throws on a failure of the network, of TLS or of HTTP.
asio::awaitable<WireReply> Fetch(url target, std::size_t limit) {
  const auto executor = co_await asio::this_coro::executor;
  const bool secure = target.scheme_id() == boost::urls::scheme::https;
  const std::string host = target.host_address();
  const std::string port = target.port().empty() ? (secure ? "443" : "80") : std::string(target.port());
  tcp::resolver resolver(executor);
  const auto addresses = co_await resolver.async_resolve(host, port, use_awaitable);
  tcp::socket socket(executor);
  co_await asio::async_connect(socket, addresses, use_awaitable);
  if (!secure) co_return co_await Exchange(socket, target, limit);

  asio::ssl::context context(asio::ssl::context::tls_client);
  context.set_default_verify_paths();
  asio::ssl::stream<tcp::socket&> stream(socket, context);
  stream.set_verify_mode(asio::ssl::verify_peer);
  stream.set_verify_callback(asio::ssl::host_name_verification(host));
  if (target.host_type() == boost::urls::host_type::name)
    SSL_set_tlsext_host_name(stream.native_handle(), host.c_str());
  co_await stream.async_handshake(asio::ssl::stream_base::client, use_awaitable);
  co_return co_await Exchange(stream, target, limit);
}

Result<WireReply> FetchBy(Clock::time_point deadline, const url& target, std::size_t limit) {
  Result<WireReply> outcome = Error{"timed out", Cause::kTimedOut};
  asio::io_context io;
  asio::co_spawn(io, Fetch(target, limit), [&](const std::exception_ptr& failure, WireReply reply) {
    if (failure) std::rethrow_exception(failure);
    outcome = std::move(reply);
  });
  try {
    io.run_until(deadline);
  } catch (const boost::system::system_error& failure) {
    const bool of_http = failure.code().category() == make_error_code(wire::error::body_limit).category();
    return Error{(of_http ? "its reply is not whole HTTP: " : "") + failure.code().message(),
                 failure.code() == wire::error::body_limit ? Cause::kTooLarge : Cause::kOther};
  }
  return outcome;
}

bool NamesServer(const url& target) {
  return IsUrl(target.buffer()) && !target.host().empty() &&
         (target.port().empty() || ParseNumber<std::uint16_t>(target.port()));
}

/// Where a redirect leads. Credentials go along only to the same scheme and port.
Result<url> Follow(const url& from, std::string_view location) {
  const auto reference = boost::urls::parse_uri_reference(location);
  url to;
  if (!reference || !boost::urls::resolve(from, *reference, to) || !NamesServer(to) || to.host() != from.host())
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

Result<std::string> Scrape(const std::string& url, Clock::time_point deadline, std::size_t limit) {
  constexpr int kMostRedirects = 5;
  const auto parsed = boost::urls::parse_uri(url);
  if (!parsed || !NamesServer(*parsed)) return Error{"it is not a valid URL"};
  boost::urls::url target = *parsed;
  if (target.path().empty()) target.set_path("/metrics");
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    auto reply = FetchBy(deadline, target, limit);
    if (!reply) return reply.error();
    if (reply->result() == wire::status::ok) return std::move(reply->body());
    const auto location = reply->find(wire::field::location);
    if (wire::to_status_class(reply->result_int()) != wire::status_class::redirection || location == reply->end())
      return Error{fmt::format("it answers {} {}", reply->result_int(), std::string(reply->reason()))};
    auto next = Follow(target, location->value());
    if (!next) return next.error();
    target = std::move(*next);
  }
  return Error{"it keeps redirecting"};
}

}  // namespace multiproc::http
