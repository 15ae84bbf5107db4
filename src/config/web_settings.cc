#include "multiproc/config/web_settings.h"

#include <algorithm>

namespace multiproc::config {
namespace {

using Names = std::vector<std::string>;

/// Returns whether `next` had any that `allowed` lacks.
template <typename T, typename Identity = std::identity>
bool Intersect(std::vector<T>& next, const std::vector<T>& allowed, Identity identity = {}) {
  return std::erase_if(next, [&](const T& item) {
           return std::ranges::count(allowed, std::invoke(identity, item), identity) == 0;
         }) > 0;
}

/// An empty list of algorithms stands for all the usual ones.
bool IsWider(Names next, const Names& in_force) {
  return !in_force.empty() && (next.empty() || Intersect(next, in_force));
}

void HoldBackClients(http::TlsSettings& next, const http::TlsSettings& in_force, Names& held) {
  if (in_force.verify_certificate && !next.verify_certificate) next.authorities = in_force.authorities;
  if ((in_force.require_certificate && !next.require_certificate) ||
      (in_force.verify_certificate && !next.verify_certificate)) {
    held.emplace_back("client_auth_type");
    next.request_certificate = true;
    next.require_certificate = next.require_certificate || in_force.require_certificate;
    next.verify_certificate = next.verify_certificate || in_force.verify_certificate;
  }
  if (in_force.verify_certificate && Intersect(next.authorities, in_force.authorities, &http::Authority::public_key))
    held.emplace_back("client_ca_file");
  if (in_force.allowed_sans && (!next.allowed_sans || Intersect(*next.allowed_sans, *in_force.allowed_sans))) {
    held.emplace_back("client_allowed_sans");
    if (!next.allowed_sans) next.allowed_sans = in_force.allowed_sans;
  }
}

void HoldBackAlgorithms(http::TlsSettings& next, const http::TlsSettings& in_force, Names& held) {
  const auto hold = [&](const char* key, auto member) {
    held.emplace_back(key);
    next.*member = in_force.*member;
  };
  if (next.min_version < in_force.min_version) hold("min_version", &http::TlsSettings::min_version);
  if (next.max_version < in_force.max_version) hold("max_version", &http::TlsSettings::max_version);
  if (IsWider(next.curves, in_force.curves)) hold("curve_preferences", &http::TlsSettings::curves);
  if (IsWider(next.cipher_suites, in_force.cipher_suites) ||
      (in_force.cipher_suites.empty() && !std::ranges::all_of(next.cipher_suites, http::IsDefaultSuite)))
    hold("cipher_suites", &http::TlsSettings::cipher_suites);
}

}  // namespace

std::vector<std::string> HoldBackLoosening(WebSettings& next, const WebSettings& in_force) {
  Names held;
  if (in_force.tls && next.tls) {
    HoldBackClients(*next.tls, *in_force.tls, held);
    HoldBackAlgorithms(*next.tls, *in_force.tls, held);
  } else if (in_force.tls) {
    held.emplace_back("tls_server_config");
    next.tls = in_force.tls;
  }
  if (next.users.empty() && !in_force.users.empty()) {
    held.emplace_back("basic_auth_users");
    next.users = in_force.users;
  }
  for (const auto& header : in_force.headers) {
    if (std::ranges::count(next.headers, header) > 0) continue;
    held.push_back(header.first);
    std::erase_if(next.headers, [&](const auto& changed) { return changed.first == header.first; });
    next.headers.push_back(header);
  }
  return held;
}

}  // namespace multiproc::config
