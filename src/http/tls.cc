#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "multiproc/base/text.h"
#include "session.h"

namespace multiproc::http {
namespace {

namespace ssl = boost::asio::ssl;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

template <typename T>
std::string Der(int (*encode)(const T*, unsigned char**), const T* object) {
  std::string der(std::max(encode(object, nullptr), 0), '\0');
  auto* out = reinterpret_cast<unsigned char*>(der.data());
  encode(object, &out);
  return der;
}

std::string NameText(const GENERAL_NAME* name) {
  int type = 0;
  const auto* value = static_cast<const ASN1_STRING*>(GENERAL_NAME_get0_value(name, &type));
  if (type != GEN_DNS && type != GEN_EMAIL && type != GEN_URI && type != GEN_IPADD) return "";
  std::string bytes(reinterpret_cast<const char*>(ASN1_STRING_get0_data(value)), ASN1_STRING_length(value));
  if (type != GEN_IPADD) return bytes;
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (bytes.size() == 4 || bytes.size() == 16)
    ::inet_ntop(bytes.size() == 4 ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  return text.data();
}

Status UseKeyPair(ssl::context& context, const TlsSettings& settings) {
  boost::system::error_code error;
  // Without this, OpenSSL would ask the terminal for the password of an encrypted key.
  context.set_password_callback([](std::size_t, ssl::context::password_purpose) { return std::string(); });
  if (context.use_certificate_chain(boost::asio::buffer(settings.certificate), error))
    return Error{"bad certificate: " + error.message()};
  if (context.use_private_key(boost::asio::buffer(settings.key), ssl::context::pem, error))
    return Error{"bad key: " + error.message()};
  if (SSL_CTX_check_private_key(context.native_handle()) != 1)
    return Error{"the key does not belong to the certificate"};
  return {};
}

Status UseAlgorithms(SSL_CTX* native, const TlsSettings& settings) {
  SSL_CTX_set_min_proto_version(native, settings.min_version);
  SSL_CTX_set_max_proto_version(native, settings.max_version);
  std::vector<std::string> ciphers;
  for (const std::string& suite : settings.cipher_suites) {
    const std::string name = OPENSSL_cipher_name(suite.c_str());
    if (name == "(NONE)") return Error{"unknown cipher suite " + Quoted(suite)};
    if (suite.find("_NULL_") != std::string::npos || suite.find("_anon_") != std::string::npos)
      return Error{"the cipher suite " + Quoted(suite) + " does not encrypt, or does not prove who the server is"};
    if (name != suite) ciphers.push_back(name);  // Those of TLS 1.3 keep their names, and are always on.
  }
  const std::string list = ciphers.empty() ? "ECDHE+AESGCM:ECDHE+CHACHA20" : Join(ciphers, ":");
  if (SSL_CTX_set_cipher_list(native, list.c_str()) != 1) return Error{"none of the cipher suites is available"};
  std::string curves = Join(settings.curves, ":");
  if (!curves.empty() && SSL_CTX_set1_groups_list(native, curves.data()) != 1) return Error{"a curve is not available"};
  if (settings.prefer_server_ciphers) SSL_CTX_set_options(native, SSL_OP_CIPHER_SERVER_PREFERENCE);
  // Scrapers keep their connections, and without resumption each new one meets the present settings.
  SSL_CTX_set_options(native, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(native, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(native, 0);
  return {};
}

}  // namespace

Result<std::vector<Authority>> ReadAuthorities(const std::string& pem) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())),
                                                        BIO_free);
  std::vector<Authority> authorities;
  while (const Certificate certificate{PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr), X509_free}) {
    authorities.push_back(
        {Der(i2d_X509, certificate.get()), Der(i2d_X509_PUBKEY, X509_get_X509_PUBKEY(certificate.get()))});
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (authorities.empty() || !at_end) return Error{"bad client CA: expected certificates in PEM form"};
  return authorities;
}

bool IsDefaultSuite(const std::string& suite) {
  return suite.starts_with("TLS_AES_") || suite.starts_with("TLS_CHACHA20_") ||
         GlobMatches("TLS_ECDHE_*_AES_*_GCM_*", suite) || GlobMatches("TLS_ECDHE_*SA_WITH_CHACHA20_*", suite);
}

Result<std::shared_ptr<TlsContext>> MakeTlsContext(const TlsSettings& settings) {
  auto tls = std::make_shared<TlsContext>();
  ssl::context& context = tls->context;
  if (const Status used = UseKeyPair(context, settings); !used) return used.error();
  if (const Status used = UseAlgorithms(context.native_handle(), settings); !used) return used.error();
  for (const Authority& authority : settings.authorities) {
    const auto* der = reinterpret_cast<const unsigned char*>(authority.certificate.data());
    const Certificate certificate(d2i_X509(nullptr, &der, std::ssize(authority.certificate)), X509_free);
    if (!certificate || X509_STORE_add_cert(SSL_CTX_get_cert_store(context.native_handle()), certificate.get()) != 1)
      return Error{"a client CA cannot be used"};
  }
  if (settings.request_certificate) {
    context.set_verify_mode(ssl::verify_peer | (settings.require_certificate ? ssl::verify_fail_if_no_peer_cert : 0));
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.native_handle()), X509_V_FLAG_PARTIAL_CHAIN);
    if (!settings.verify_certificate) context.set_verify_callback([](bool, ssl::verify_context&) { return true; });
  }
  tls->settings = settings;
  return tls;
}

bool TlsContext::AdmitsSameClients(const TlsContext& other) const {
  const auto policy = [](const TlsSettings& tls) {
    return std::tie(tls.require_certificate, tls.verify_certificate, tls.allowed_sans, tls.authorities);
  };
  return this == &other || policy(settings) == policy(other.settings);
}

bool TlsContext::Admits(SSL* connection) const {
  if (!settings.allowed_sans) return true;
  const X509* certificate = SSL_get0_peer_certificate(connection);
  if (certificate == nullptr) return false;
  const std::unique_ptr<GENERAL_NAMES, decltype(&GENERAL_NAMES_free)> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const std::string name = NameText(sk_GENERAL_NAME_value(names.get(), i));
    if (!name.empty() && std::ranges::count(*settings.allowed_sans, name) > 0) return true;
  }
  return false;
}

}  // namespace multiproc::http
