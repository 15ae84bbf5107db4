#include "multiproc/config/web_config.h"

#include <algorithm>
#include <functional>

#include "multiproc/base/log.h"
#include "multiproc/base/text.h"
#include "node.h"

namespace multiproc::config {
namespace {

/// Told of each file before it is read.
using NoteFile = std::function<void(const std::string& path)>;

FileStatus StatusOrBlank(const std::string& path) {
  const auto status = Stat(path);
  return status ? *status : FileStatus();
}

/// PEM, given in place as `key` or in the file named by `key_file`.
std::string ReadPem(const Node& section, const std::string& key, const NoteFile& note) {
  const Node in_place = section[key];
  const Node file = section[key + "_file"];
  if (file.is_blank()) return in_place.is_blank() ? "" : in_place.Text();
  if (!in_place.is_blank()) file.Refuse("give either this or " + key);
  note(file.Path());
  const auto pem = ReadFile(file.Path());
  if (!pem) file.Refuse("cannot read " + pem.error().message);
  if (pem->empty()) file.Refuse(file.Path() + " is empty");
  return *pem;
}

void ReadClientPolicy(const Node& node, bool has_ca, http::TlsSettings& tls) {
  enum ClientPolicy { kNone, kRequest, kRequire, kRequireAny, kVerifyIfGiven, kRequireAndVerify };
  const Node type = node["client_auth_type"];
  const std::size_t policy =
      type.is_blank() ? 0
                      : type.OneOf({"NoClientCert", "RequestClientCert", "RequireClientCert", "RequireAnyClientCert",
                                    "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"});
  tls.request_certificate = policy != kNone;
  tls.require_certificate = policy == kRequire || policy == kRequireAny || policy == kRequireAndVerify;
  tls.verify_certificate = policy >= kVerifyIfGiven;
  if (policy == kNone && has_ca) type.Refuse("a client CA has no effect without it; use RequireAndVerifyClientCert");
  if (tls.verify_certificate && !has_ca) type.Refuse("it needs client_ca_file or client_ca");

  const Node sans = node["client_allowed_sans"];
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
  node.Keys({"cert", "key", "client_ca", "cert_file", "key_file", "client_ca_file", "client_auth_type",
             "client_allowed_sans", "min_version", "max_version", "cipher_suites", "prefer_server_cipher_suites",
             "curve_preferences"});
  http::TlsSettings tls{.certificate = ReadPem(node, "cert", note), .key = ReadPem(node, "key", note)};
  const std::string client_ca = ReadPem(node, "client_ca", note);
  // As in exporter-toolkit, a section that only tunes TLS does not turn it on.
  const bool keyed = !tls.certificate.empty() && !tls.key.empty();
  if (!keyed && !((tls.certificate + tls.key + client_ca).empty() && node["client_auth_type"].is_blank()))
    node.Refuse("it needs cert_file and key_file, or cert and key");
  ReadClientPolicy(node, !client_ca.empty(), tls);
  if (const Node value = node["min_version"]) tls.min_version = ReadVersion(value);
  if (const Node value = node["max_version"]) tls.max_version = ReadVersion(value);
  if (tls.min_version > tls.max_version) node["min_version"].Refuse("it is above max_version");
  if (const Node value = node["prefer_server_cipher_suites"]) tls.prefer_server_ciphers = value.Flag();
  tls.cipher_suites = node["cipher_suites"].Texts();
  for (const Node& curve : node["curve_preferences"].Items()) {
    constexpr std::array kNames = {"P-256", "P-384", "P-521", "X25519"};
    tls.curves.emplace_back(kNames[curve.OneOf({"CurveP256", "CurveP384", "CurveP521", "X25519"})]);
  }
  if (!keyed) return std::nullopt;
  if (!client_ca.empty()) {
    const auto authorities = http::ReadAuthorities(client_ca);
    if (!authorities) node.Refuse(authorities.error().message);
    tls.authorities = *authorities;
  }
  return tls;
}

http::Headers ReadHttp(const Node& node) {
  node.Keys({"http2", "headers"});
  if (const Node http2 = node["http2"]; http2 && http2.Flag()) http2.Refuse("HTTP/2 is not implemented");
  const Node section = node["headers"].Keys({"Content-Security-Policy", "X-Frame-Options", "X-Content-Type-Options",
                                             "X-XSS-Protection", "Strict-Transport-Security"});
  http::Headers headers;
  for (const auto& [name, value] : section.Pairs()) {
    if (value.is_blank()) continue;
    if (name == "X-Frame-Options") value.OneOf({"deny", "sameorigin"});
    if (name == "X-Content-Type-Options") value.OneOf({"nosniff"});
    const std::string text(Trim(value.Text()));
    if (Printable(text) != text || text.size() > 8192) value.Refuse("a header must be one line of text");
    headers.emplace_back(name, text);
  }
  return headers;
}

WebSettings ReadSettings(const Node& top, const NoteFile& note) {
  for (const auto& [key, value] : top.Pairs()) {
    if (key == "rate_limit") value.Refuse("this key is not implemented");
  }
  top.Keys({"tls_server_config", "http_server_config", "basic_auth_users"});
  WebSettings settings{.tls = ReadTls(top["tls_server_config"], note), .headers = ReadHttp(top["http_server_config"])};
  for (const auto& [user, hash] : top["basic_auth_users"].Pairs()) {
    if (user.find(':') != std::string::npos) hash.Refuse("a user's name cannot hold a colon");
    if (!http::IsBcryptHash(hash.Text())) hash.Refuse("not a bcrypt hash; make one with htpasswd -nBC 10 USER");
    settings.users[user] = hash.Text();
  }
  return settings;
}

}  // namespace

Status WebConfig::Load(bool may_loosen) {
  if (file_.empty()) return {};
  sources_.clear();
  const NoteFile note = [this](const std::string& path) { sources_.push_back({path, StatusOrBlank(path)}); };
  try {
    note(file_);
    const Node top = Node::Read(file_);
    WebSettings next = ReadSettings(top, note);
    // A file that is being rewritten is empty, or lacks its end, for a moment.
    const auto held = may_loosen ? std::vector<std::string>() : HoldBackLoosening(next, settings_);
    const auto tls = next.tls ? http::MakeTlsContext(*next.tls) : std::shared_ptr<http::TlsContext>();
    if (!tls) top["tls_server_config"].Refuse(tls.error().message);
    if (!held.empty())
      log::Error("loosening the web configuration takes a reload", {{"file", file_}, {"keys", Join(held, ", ")}});
    if (!next.tls && !top["tls_server_config"].Pairs().empty())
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
