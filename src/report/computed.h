#pragma once

#include <functional>
#include <string>

#include "multiproc/report/reports.h"

namespace multiproc::report {

/// A family that is served and is in no shard, as one route has it.
struct ComputedFamily {
  Table table;
  std::string route;
  std::string source;             ///< Where its values come from, as a sentence.
  bool yields_to_shards = false;  ///< It is not served if the shards have its name.
};

/// Visits the application's `process_*`, the named views' metrics and the exporter's own, from a reading of its own.
/// A table lasts for its visit.
void ForEachComputed(service::Service& service, service::Views& views, const OwnTables& own,
                     const std::function<void(const ComputedFamily&)>& visit);

}  // namespace multiproc::report
