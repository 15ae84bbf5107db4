#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/file.h"
#include "multiproc/http/server.h"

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

/// A web configuration in exporter-toolkit's format, which follows changes to itself and its certificates.
class WebConfig {
 public:
  /// An empty `file` stands for plain HTTP, open to all.
  explicit WebConfig(std::string file) : file_(std::move(file)) {}

  /// On an error, the settings stay as they were. Only with `may_loosen` can they protect less than before.
  Status Load(bool may_loosen = true);
  /// Loads again first, without loosening, if a file has changed. An error is logged, once for each change.
  std::shared_ptr<const http::Security> Current();

 private:
  struct WatchedFile {
    std::string path;
    FileStatus status;
  };

  std::string file_;
  std::vector<WatchedFile> sources_;
  WebSettings settings_;
  std::shared_ptr<const http::Security> security_ = std::make_shared<http::Security>();
};

}  // namespace multiproc::config
