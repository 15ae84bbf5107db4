#include "multiproc/config/web_config.h"

#include <algorithm>
#include <functional>

#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "readers.h"

namespace multiproc::config {
namespace {

using Names = std::vector<std::string>;
/// Told of each file before it is read.
using NoteFile = std::function<void(const std::string& path)>;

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

FileStatus StatusOrBlank(const std::string& path) {
  const auto status = Stat(path);
  return status ? *status : FileStatus();
}

/// PEM, given in place as `key` or in a file.
std::string ReadPem(const std::string& key, const Node& in_place, const Node& file, const NoteFile& note) {
  if (file.is_blank()) return in_place.is_blank() ? "" : in_place.Text();
  if (!in_place.is_blank()) file.Refuse("give either this or " + key);
  note(file.Path());
  const auto pem = ReadFile(file.Path());
  if (!pem) file.Refuse("cannot read " + pem.error().message);
  if (pem->empty()) file.Refuse(file.Path() + " is empty");
  return *pem;
}

void ReadClientPolicy(const Node& type, const Node& sans, bool has_ca, http::TlsSettings& tls) {
  enum ClientPolicy { kNone, kRequest, kRequire, kRequireAny, kVerifyIfGiven, kRequireAndVerify };

  const std::size_t policy =
      type.is_blank() ? 0
                      : type.OneOf({"NoClientCert", "RequestClientCert", "RequireClientCert", "RequireAnyClientCert",
                                    "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"});
  tls.request_certificate = policy != kNone;
  tls.require_certificate = policy == kRequire || policy == kRequireAny || policy == kRequireAndVerify;
  tls.verify_certificate = policy >= kVerifyIfGiven;
  if (policy == kNone && has_ca) type.Refuse("a client CA has no effect without it; use RequireAndVerifyClientCert");
  if (tls.verify_certificate && !has_ca) type.Refuse("it needs client_ca_file or client_ca");

  if (sans && tls.request_certificate) tls.allowed_sans = sans.Texts();
  if (sans.Items().empty()) return;
  if (!tls.require_certificate) sans.Refuse("it needs client_auth_type: RequireAndVerifyClientCert");
  if (!has_ca) sans.Refuse("it needs client_ca_file or client_ca, as anyone can sign a name of their choice");
  tls.verify_certificate = true;
}

int ReadVersion(const Node& node) {
  if (node.Text() == "TLS10" || node.Text() == "TLS11") node.Refuse("versions before TLS12 are not implemented");
  return 0x0303 + static_cast<int>(node.OneOf({"TLS12", "TLS13"}));
}

std::optional<http::TlsSettings> ReadTls(const Node& node, const NoteFile& note) {
  struct {
    Node cert, key, client_ca, cert_file, key_file, client_ca_file, policy, sans, min_version;
  } given;
  http::TlsSettings tls;
  const auto read_curves = [&](const Node& curves) {
    constexpr std::array kNames = {"P-256", "P-384", "P-521", "X25519"};
    for (const Node& curve : curves.Items())
      tls.curves.emplace_back(kNames[curve.OneOf({"CurveP256", "CurveP384", "CurveP521", "X25519"})]);
  };
  node.ReadKeys({{"cert", &given.cert},
                 {"key", &given.key},
                 {"client_ca", &given.client_ca},
                 {"cert_file", &given.cert_file},
                 {"key_file", &given.key_file},
                 {"client_ca_file", &given.client_ca_file},
                 {"client_auth_type", &given.policy},
                 {"client_allowed_sans", &given.sans},
                 {"min_version", &given.min_version},
                 {"max_version", [&](const Node& version) { tls.max_version = ReadVersion(version); }},
                 {"cipher_suites", &tls.cipher_suites},
                 {"prefer_server_cipher_suites", &tls.prefer_server_ciphers},
                 {"curve_preferences", read_curves}});
  tls.certificate = ReadPem("cert", given.cert, given.cert_file, note);
  tls.key = ReadPem("key", given.key, given.key_file, note);
  const std::string client_ca = ReadPem("client_ca", given.client_ca, given.client_ca_file, note);
  // As in exporter-toolkit, a section that only tunes TLS does not turn it on.
  const bool keyed = !tls.certificate.empty() && !tls.key.empty();
  if (!keyed && !((tls.certificate + tls.key + client_ca).empty() && given.policy.is_blank()))
    node.Refuse("it needs cert_file and key_file, or cert and key");
  ReadClientPolicy(given.policy, given.sans, !client_ca.empty(), tls);
  if (given.min_version) tls.min_version = ReadVersion(given.min_version);
  if (tls.min_version > tls.max_version) given.min_version.Refuse("it is above max_version");
  if (!keyed) return std::nullopt;
  if (!client_ca.empty()) {
    const auto authorities = http::ReadAuthorities(client_ca);
    if (!authorities) node.Refuse(authorities.error().message);
    tls.authorities = *authorities;
  }
  return tls;
}

http::Headers ReadHttp(const Node& node) {
  http::Headers headers;
  const auto header = [&](const char* name, const Words& allowed = {}) {
    return KnownKey(name, [&headers, name, allowed](const Node& value) {
      if (value.is_blank()) return;
      if (!allowed.empty()) value.OneOf(allowed);
      const std::string text(Trim(value.Text()));
      if (Printable(text) != text || text.size() > 8192) value.Refuse("a header must be one line of text");
      headers.emplace_back(name, text);
    });
  };
  const auto read_headers = [&](const Node& section) {
    section.ReadKeys({header("Content-Security-Policy"), header("X-Frame-Options", {"deny", "sameorigin"}),
                      header("X-Content-Type-Options", {"nosniff"}), header("X-XSS-Protection"),
                      header("Strict-Transport-Security")});
  };
  const auto read_http2 = [](const Node& http2) {
    if (http2.Flag()) http2.Refuse("HTTP/2 is not implemented");
  };
  node.ReadKeys({{"http2", read_http2}, {"headers", read_headers}});
  return headers;
}

/// `tls` is given its section.
WebSettings ReadSettings(const Node& top, const NoteFile& note, Node& tls) {
  for (const auto& [key, value] : top.Pairs()) {
    if (key == "rate_limit") value.Refuse("this key is not implemented");
  }
  WebSettings settings;
  Node users;
  top.ReadKeys({{"tls_server_config", &tls},
                {"http_server_config", [&](const Node& http) { settings.headers = ReadHttp(http); }},
                {"basic_auth_users", &users}});
  settings.tls = ReadTls(tls, note);
  for (const auto& [user, hash] : users.Pairs()) {
    if (user.find(':') != std::string::npos) hash.Refuse("a user's name cannot hold a colon");
    if (!http::IsBcryptHash(hash.Text())) hash.Refuse("not a bcrypt hash; make one with htpasswd -nBC 10 USER");
    settings.users[user] = hash.Text();
  }
  return settings;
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

Status WebConfig::Load(bool may_loosen) {
  if (file_.empty()) return {};
  sources_.clear();
  const NoteFile note = [this](const std::string& path) { sources_.push_back({path, StatusOrBlank(path)}); };
  try {
    note(file_);
    Node section;
    WebSettings next = ReadSettings(Node::Read(file_), note, section);
    // A file that is being rewritten is empty, or lacks its end, for a moment.
    const auto held = may_loosen ? std::vector<std::string>() : HoldBackLoosening(next, settings_);
    const auto tls = next.tls ? http::MakeTlsContext(*next.tls) : std::shared_ptr<http::TlsContext>();
    if (!tls) section.Refuse(tls.error().message);
    if (!held.empty())
      log::Error("loosening the web configuration takes a reload", {{"file", file_}, {"keys", Join(held, ", ")}});
    if (!next.tls && !section.Pairs().empty())
      log::Warn("TLS is off, as tls_server_config names no certificate", {{"file", file_}});
    security_ = std::make_shared<const http::Security>(http::Security{*tls, next.users, next.headers});
    settings_ = std::move(next);
    return {};
  } catch (const Refusal& refusal) {
    return Error{refusal.what()};
  }
}

std::shared_ptr<const http::Security> WebConfig::Current() {
  if (std::ranges::any_of(sources_,
                          [](const WatchedFile& source) { return StatusOrBlank(source.path) != source.status; })) {
    if (const Status loaded = Load(false)) {
      log::Info("web configuration reloaded");
    } else {
      log::Error("keeping the old web configuration", {{"error", loaded.error().message}});
    }
  }
  return security_;
}

}  // namespace multiproc::config
