// Linked into the static program alone. A module of the host's would bring a second C library into the process, and
// crash it. So neither glibc nor OpenSSL may load one, whatever the host's configuration says.

#include <nss.h>

#include <openssl/crypto.h>

namespace {

[[gnu::constructor]] void LoadNoModules() {
  ::__nss_configure_lookup("passwd", "files");
  ::__nss_configure_lookup("hosts", "files dns");
  ::__nss_configure_lookup("services", "files");
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
}

}  // namespace
