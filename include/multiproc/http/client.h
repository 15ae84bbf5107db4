#pragma once

#include <functional>
#include <optional>
#include <string>

#include "multiproc/http/message.h"

namespace boost::asio {
class io_context;
}

namespace multiproc::http {

/// One request, on a connection of its own. It follows no redirect, and goes through no proxy.
struct Call {
  std::string url;
  Headers headers;
  std::optional<std::string> json;  ///< With this, it is a POST.
  std::string ca_file;              ///< Empty for the system's authorities.
  Clock::time_point deadline;
  std::size_t limit = 0;       ///< On the reply's body.
  bool reads_any_body = true;  ///< Otherwise only that of a 200.
};

/// What came of a call. Without a status there was no whole reply, and `failure` says why.
struct CallResult {
  unsigned status = 0;
  std::string reason;
  std::string location;
  std::string body;
  Error failure;  ///< Its cause is `kTimedOut` past the deadline, and `kTooLarge` past the limit.
  bool connected = false;
};

/// `done` is called once, by the thread that runs `io`.
void Send(boost::asio::io_context& io, Call call, std::function<void(CallResult)> done);

/// Whether it is a well-formed URL of HTTP or HTTPS.
bool NamesServer(std::string_view url);

/// The body of a 200 reply to a scrape of `url`, whose path is /metrics if it has none. It follows redirects within
/// the host, and checks certificates against the system's authorities. Fails with `kTimedOut` past `deadline`, and
/// with `kTooLarge` for a body over `limit`.
Result<std::string> Scrape(const std::string& url, Clock::time_point deadline, std::size_t limit);

}  // namespace multiproc::http
