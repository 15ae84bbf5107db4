#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/config/config.h"
#include "multiproc/exposition/format.h"
#include "multiproc/findings/diagnosis.h"
#include "multiproc/merge/view.h"
#include "multiproc/report/verdict.h"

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

struct ComparedSeries {
  std::string key;
  SampleValue theirs;
  SampleValue ours;
  Attribution verdict;
};

struct Comparison {
  std::string source;
  bool live = false;
  std::string root;
  merge::Selector selector;
  std::vector<ComparedSeries> series;  ///< By key: each that either side has.
  findings::Findings findings;

  std::size_t Count(Agreement outcome) const;
};

/// Compares a view of the shards with what the server says. With no `selector`, it takes the view that the source's
/// labels fit. Fails if either side cannot be read, or if they have nothing in common.
Result<Comparison> Compare(const ScrapeSource& source, config::Config config, std::optional<merge::Selector> selector);

}  // namespace multiproc::report
