#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "multiproc/base/result.h"
#include "multiproc/exposition/parser.h"

namespace multiproc::report {

/// What the server said.
struct Scrape {
  std::vector<exposition::Sample> samples;  ///< At least one.
  bool open_metrics = false;
};

/// A server's own endpoint, or a scrape of it in a file; `-` is standard input.
class ScrapeSource {
 public:
  ScrapeSource(std::string location, std::chrono::seconds timeout)
      : location_(std::move(location)), timeout_(timeout) {}

  /// Whether each `Read` gives the server's values of that moment. If not, read it only once.
  bool is_live() const;
  /// Without a password.
  std::string name() const;
  /// Fails, naming the cause, on a source that hangs, is too large or is not metrics.
  Result<Scrape> Read() const;

 private:
  std::string location_;
  std::chrono::seconds timeout_;
};

}  // namespace multiproc::report
