#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "multiproc/base/buffer.h"

namespace multiproc::http {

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

}  // namespace multiproc::http
