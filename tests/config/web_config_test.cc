#include "multiproc/config/web_config.h"

#include <gmock/gmock.h>

#include "support/metrics_root.h"
#include "support/password.h"

namespace multiproc::config {
namespace {

TEST(WebConfig, FollowsItsFileButOpensUpOnlyOnAReload) {
  const testing::MetricsRoot folder;
  const std::string user = "basic_auth_users:\n  a: " + testing::kHashOfSecret;
  WebConfig web(folder.Save("web.yaml", user));
  ASSERT_TRUE(web.Load());
  folder.Save("web.yaml", user + "\n  b: " + testing::kHashOfSecret);
  EXPECT_EQ(web.Current()->users.size(), 2);
  folder.Save("web.yaml", "");
  EXPECT_EQ(web.Current()->users.size(), 2);
  ASSERT_TRUE(web.Load());
  EXPECT_EQ(web.Current()->users.size(), 0);
}

TEST(WebSettings, WhatWouldProtectLessIsHeldBackAndTheRestApplies) {
  const std::string gcm = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256";
  const WebSettings strict{.tls = http::TlsSettings{.authorities = {{"old", "key a"}, {"revoked", "key b"}},
                                                    .verify_certificate = true,
                                                    .min_version = 0x0304,
                                                    .cipher_suites = {gcm},
                                                    .curves = {"X25519"}},
                           .headers = {{"X-Frame-Options", "deny"}}};
  WebSettings same = strict;
  EXPECT_THAT(HoldBackLoosening(same, strict), ::testing::IsEmpty());

  WebSettings next{.tls = http::TlsSettings{.certificate = "renewed",
                                            .authorities = {{"renewed", "key a"}, {"new", "key c"}},
                                            .verify_certificate = true,
                                            .max_version = 0x0303}};
  EXPECT_THAT(HoldBackLoosening(next, strict),
              ::testing::ElementsAre("client_ca_file", "min_version", "max_version", "curve_preferences",
                                     "cipher_suites", "X-Frame-Options"));
  const http::TlsSettings tls = next.tls.value_or(http::TlsSettings());
  EXPECT_EQ(tls.certificate, "renewed");
  EXPECT_THAT(tls.authorities, ::testing::ElementsAre(http::Authority{"renewed", "key a"}));
  EXPECT_EQ(std::pair(tls.min_version, tls.max_version), std::pair(0x0304, 0x0304));
  EXPECT_EQ(next.headers, strict.headers);

  const WebSettings usual{.tls = http::TlsSettings()};
  next = {.tls = http::TlsSettings{.cipher_suites = {gcm}}};
  EXPECT_THAT(HoldBackLoosening(next, usual), ::testing::IsEmpty());
  next = {.tls = http::TlsSettings{.cipher_suites = {"TLS_RSA_WITH_AES_128_CBC_SHA"}}};
  EXPECT_THAT(HoldBackLoosening(next, usual), ::testing::ElementsAre("cipher_suites"));
}

TEST(WebConfig, EachRefusalNamesItsCause) {
  const testing::MetricsRoot folder;
  const std::string tls = "tls_server_config: {cert: c, key: k, ";
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"basic_auth_users: {a: secret}", "not a bcrypt hash"},
      {"rate_limit: {burst: 1}", "not implemented"},
      {"http_server_config: {http2: true}", "HTTP/2"},
      {R"(http_server_config: {headers: {X-XSS-Protection: "a\nb: c"}})", "one line"},
      {"tls_server_config: {cert: c}", "it needs cert_file and key_file"},
      {"tls_server_config: {cert_file: absent.pem}", "cannot read"},
      {tls + "cert_file: c}", "either this or cert"},
      {tls + "client_ca: c}", "no effect"},
      {tls + "client_auth_type: RequireAndVerifyClientCert}", "it needs client_ca"},
      {tls + "client_allowed_sans: a}", "it needs client_auth_type"},
      {tls + "min_version: TLS11}", "before TLS12"},
      {tls + "min_version: TLS13, max_version: TLS12}", "above max_version"},
      {tls + "curve_preferences: X25519}", "certificate"},
  };
  for (const auto& [yaml, words] : cases) {
    const Status loaded = WebConfig(folder.Save("web.yaml", yaml)).Load();
    EXPECT_THAT(loaded ? "accepted" : loaded.error().message, ::testing::HasSubstr(words)) << yaml;
  }
}

}  // namespace
}  // namespace multiproc::config
