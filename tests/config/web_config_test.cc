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
