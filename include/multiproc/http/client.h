#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "multiproc/base/clock.h"
#include "multiproc/base/result.h"

namespace multiproc::http {

/// Whether it starts with `http://` or `https://`.
bool IsUrl(std::string_view text);
/// The URL without its user and password, for messages.
std::string WithoutCredentials(std::string_view url);

/// The body of a 200 reply to a scrape of `url`, whose path is /metrics if it has none. It follows redirects within
/// the host, and checks certificates against the system's authorities. Fails with `kTimedOut` past `deadline`, and
/// with `kTooLarge` for a body over `limit`.
Result<std::string> Scrape(const std::string& url, Clock::time_point deadline, std::size_t limit);

}  // namespace multiproc::http
