#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "multiproc/base/buffer.h"
#include "multiproc/base/clock.h"
#include "multiproc/base/result.h"

namespace multiproc::http {

struct Address {
  std::string host;  ///< Without brackets. Empty for every interface.
  std::uint16_t port = 0;

  auto operator<=>(const Address&) const = default;
};

/// `host:port`, `:port` or `[::1]:port`.
Result<Address> ParseAddress(std::string_view text);
std::string ToString(const Address& address);

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string method;
  std::string target;
  std::string accept;
  std::string accept_encoding;
  std::string authority;  ///< How the client reached us: its Host header, else our own address.
  bool tls = false;
  std::optional<int> rank;  ///< On a rank's own port.
  std::string view;         ///< On a named view's own port.
};

struct Response {
  unsigned status = 200;
  Headers headers;
  std::shared_ptr<const Buffer> body;  ///< Shared by every client that asked for the same thing.

  static Response Of(unsigned status, std::string content_type, Buffer body) {
    return {status, {{"Content-Type", std::move(content_type)}}, std::make_shared<const Buffer>(std::move(body))};
  }
  /// One line of plain text.
  static Response Line(unsigned status, std::string_view text);
};

/// To be called once, from any thread.
using Respond = std::function<void(Response)>;
/// Called by the thread that runs the server's loop, which it must not hold up.
using Handler = std::function<void(const Request&, Respond)>;

/// Whether it starts with `http://` or `https://`.
bool IsUrl(std::string_view text);
/// The URL without its user and password, for messages.
std::string WithoutCredentials(std::string_view url);

}  // namespace multiproc::http
