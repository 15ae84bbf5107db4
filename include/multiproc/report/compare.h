#pragma once

#include <optional>
#include <string>
#include <vector>

#include "multiproc/config/config.h"
#include "multiproc/findings/finding.h"
#include "multiproc/merge/view.h"
#include "multiproc/report/source.h"
#include "multiproc/report/verdict.h"

namespace multiproc::report {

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
