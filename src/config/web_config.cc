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
  if (in_place && file) file.Refuse("give either this or " + key);
  if (!file) return in_place ? in_place.Text() : "";
  note(file.Path());
  const auto pem = ReadFile(file.Path());
  if (!pem) file.Refuse("cannot read " + pem.error().message);
  if (pem->empty()) file.Refuse(file.Path() + " is empty");
  return *pem;
}

void ReadClientPolicy(const Node& node, http::TlsSettings& tls) {
  enum Policy { kNone, kRequest, kRequireAny, kVerifyIfGiven, kRequireAndVerify };
  const Node type = node["client_auth_type"];
  const std::size_t policy = type ? type.OneOf({"NoClientCert", "RequestClientCert", "RequireAnyClientCert",
                                                "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"})
                                  : 0;
  tls.request_certificate = policy != kNone;
  tls.require_certificate = policy == kRequireAny || policy == kRequireAndVerify;
  tls.verify_certificate = policy >= kVerifyIfGiven;
  tls.allowed_sans = node["client_allowed_sans"].Texts();
  if (policy == kNone && !tls.client_ca.empty())
    type.Refuse("a client CA has no effect without it; use RequireAndVerifyClientCert");
  if (tls.verify_certificate && tls.client_ca.empty()) type.Refuse("it needs client_ca_file or client_ca");
  if (!tls.allowed_sans.empty() && !tls.require_certificate) {
    node["client_allowed_sans"].Refuse("it needs client_auth_type: RequireAndVerifyClientCert");
  }
}

int ReadVersion(const Node& node) {
  if (node.Text() == "TLS10" || node.Text() == "TLS11") node.Refuse("versions before TLS12 are not implemented");
  return 0x0303 + static_cast<int>(node.OneOf({"TLS12", "TLS13"}));
}

void ReadTls(const Node& node, const NoteFile& note, http::Security& security) {
  node.Keys({"cert", "key", "client_ca", "cert_file", "key_file", "client_ca_file", "client_auth_type",
             "client_allowed_sans", "min_version", "max_version", "cipher_suites", "prefer_server_cipher_suites",
             "curve_preferences"});
  if (node.Pairs().empty()) return;
  http::TlsSettings tls{.certificate = ReadPem(node, "cert", note),
                        .key = ReadPem(node, "key", note),
                        .client_ca = ReadPem(node, "client_ca", note)};
  if (tls.certificate.empty() || tls.key.empty()) node.Refuse("it needs cert_file and key_file, or cert and key");
  ReadClientPolicy(node, tls);
  if (const Node value = node["min_version"]) tls.min_version = ReadVersion(value);
  if (const Node value = node["max_version"]) tls.max_version = ReadVersion(value);
  if (tls.min_version > tls.max_version) node["min_version"].Refuse("it is above max_version");
  if (const Node value = node["prefer_server_cipher_suites"]) tls.prefer_server_ciphers = value.Flag();
  tls.cipher_suites = node["cipher_suites"].Texts();
  for (const Node& curve : node["curve_preferences"].Items()) {
    constexpr std::array kNames = {"P-256", "P-384", "P-521", "X25519"};
    tls.curves.emplace_back(kNames[curve.OneOf({"CurveP256", "CurveP384", "CurveP521", "X25519"})]);
  }
  auto context = http::MakeTlsContext(tls);
  if (!context) node.Refuse(context.error().message);
  security.tls = *context;
  security.checks_clients = tls.require_certificate && tls.verify_certificate;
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

http::Security ReadSecurity(const std::string& file, const NoteFile& note) {
  note(file);
  const Node top = Node::Read(file);
  for (const auto& [key, value] : top.Pairs()) {
    if (key == "rate_limit") value.Refuse("this key is not implemented");
  }
  top.Keys({"tls_server_config", "http_server_config", "basic_auth_users"});
  http::Security security{.headers = ReadHttp(top["http_server_config"])};
  ReadTls(top["tls_server_config"], note, security);
  for (const auto& [user, hash] : top["basic_auth_users"].Pairs()) {
    if (user.find(':') != std::string::npos) hash.Refuse("a user's name cannot hold a colon");
    if (!http::IsBcryptHash(hash.Text())) hash.Refuse("not a bcrypt hash; make one with htpasswd -nBC 10 USER");
    security.users[user] = hash.Text();
  }
  return security;
}

}  // namespace

Status WebConfig::Load(bool may_open_up) {
  if (file_.empty()) return {};
  sources_.clear();
  try {
    http::Security next =
        ReadSecurity(file_, [this](const std::string& path) { sources_.push_back({path, StatusOrBlank(path)}); });
    // A file that is being rewritten is empty, or lacks its end, for a moment.
    if (!may_open_up && ((security_->tls && !next.tls) || (!security_->users.empty() && next.users.empty()) ||
                         (security_->checks_clients && !next.checks_clients))) {
      return Error{file_ + ": turning off TLS, client certificates or passwords takes a reload"};
    }
    security_ = std::make_shared<const http::Security>(std::move(next));
    return {};
  } catch (const Refusal& refusal) {
    return Error{refusal.what()};
  }
}

std::shared_ptr<const http::Security> WebConfig::Current() {
  if (std::ranges::any_of(sources_, [](const Source& source) { return StatusOrBlank(source.path) != source.status; })) {
    if (const Status loaded = Load(false)) {
      log::Info("web configuration reloaded");
    } else {
      log::Error("keeping the old web configuration", {{"error", loaded.error().message}});
    }
  }
  return security_;
}

}  // namespace multiproc::config
