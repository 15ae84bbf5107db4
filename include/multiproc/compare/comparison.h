#pragma once

#include <optional>
#include <string>
#include <vector>

#include "multiproc/compare/source.h"
#include "multiproc/compare/verdict.h"
#include "multiproc/config/config.h"
#include "multiproc/findings/finding.h"
#include "multiproc/merge/view.h"

namespace multiproc::compare {

struct ComparedSeries {
  std::string key;
  Value theirs;
  Value ours;
  Verdict verdict;
};

struct Comparison {
  std::string source;
  bool live = false;
  std::string root;
  merge::Selector selector;
  std::vector<ComparedSeries> series;  ///< By key: each that either side has.
  findings::Findings findings;

  std::size_t Count(Outcome outcome) const;
};

/// Compares a view of the shards with what the server says. With no `selector`, it takes the view that the source's
/// labels fit. Fails if either side cannot be read, or if they have nothing in common.
Result<Comparison> Compare(const Source& source, config::Config config, std::optional<merge::Selector> selector);

}  // namespace multiproc::compare
