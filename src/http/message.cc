#include "multiproc/http/message.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "multiproc/base/text.h"

namespace multiproc::http {
namespace {

bool IsHost(const std::string& host, bool bracketed) {
  in6_addr parsed{};
  if (bracketed) return ::inet_pton(AF_INET6, host.substr(0, host.find('%')).c_str(), &parsed) == 1;
  if (!host.empty() && host.find_first_not_of("0123456789.") == std::string::npos)
    return ::inet_pton(AF_INET, host.c_str(), &parsed) == 1;
  return std::ranges::all_of(host,
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_'; });
}

}  // namespace

Result<Address> ParseAddress(std::string_view text) {
  const auto refuse = [&](std::string_view why) {
    return Error{fmt::format("{} is not an address: {}; write host:port, :port or [::1]:port", Quoted(text), why)};
  };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) return refuse("it has no port");
  const auto port = ParseNumber<std::uint16_t>(text.substr(colon + 1));
  if (!port) return refuse("a port is a number up to 65535");
  std::string host(text.substr(0, colon));
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!IsHost(host, bracketed)) return refuse("the host is not valid");
  return Address{std::move(host), *port};
}

std::string ToString(const Address& address) {
  const bool bracketed = address.host.find(':') != std::string::npos;
  return fmt::format("{}:{}", bracketed ? '[' + address.host + ']' : address.host, address.port);
}

Response Response::Line(unsigned status, std::string_view text) {
  Response response = Of(status, "text/plain; charset=utf-8", Buffer::Copy(Printable(text) + '\n'));
  response.headers.emplace_back("X-Content-Type-Options", "nosniff");
  // The status page tells our errors from a proxy's by this.
  if (status >= 400) response.headers.emplace_back("X-Error-From", "multiproc-exporter");
  return response;
}

}  // namespace multiproc::http
