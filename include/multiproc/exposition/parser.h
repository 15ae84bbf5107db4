#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "multiproc/base/labels.h"
#include "multiproc/base/result.h"

namespace multiproc::exposition {

struct Sample {
  std::string name;
  Labels labels;
  double value = 0;
};

/// Reads a scrape in the text format or in OpenMetrics, and stops at the first error, its own or `visit`'s.
/// Comments, timestamps and exemplars are passed over. Unlike Prometheus it takes a series twice, as some servers
/// send one.
Status ParseSamples(std::string_view text, const std::function<Status(Sample)>& visit);

/// Whether the scrape ends as only OpenMetrics does.
bool IsOpenMetrics(std::string_view text);

}  // namespace multiproc::exposition
