#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/http/security.h"

namespace multiproc::config {

/// What a web configuration says.
struct WebSettings {
  std::optional<http::TlsSettings> tls;
  std::map<std::string, std::string> users;
  http::Headers headers;
};

/// Takes out of `next` whatever would protect less than `in_force` does, and returns the keys concerned. Credentials,
/// which are the server's certificate and the users' passwords, are left to change.
std::vector<std::string> HoldBackLoosening(WebSettings& next, const WebSettings& in_force);

}  // namespace multiproc::config
