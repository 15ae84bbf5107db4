#pragma once

#include <any>
#include <map>
#include <vector>

#include "multiproc/merge/built_in.h"
#include "multiproc/service/service.h"

namespace multiproc::service {

/// All that a reading takes from one directory, while its snapshot is at hand.
struct DirectoryReading {
  merge::MergedRank whole;
  std::vector<merge::MergedRank> parts;  ///< Its ranks, if it is the root and there is a rank label.
  std::set<int> labelled;
  std::map<RankId, health::RankFacts> facts;  ///< Of the parts if there are any, else of the whole.
  findings::DirectoryReport report;
  host::Writers writers;
  /// For each of `merge::kServers` whose metrics it has, the most alive writer of those.
  std::array<std::optional<Liveness>, merge::kServers.size()> servers;
};

struct DirectoryRequest {
  const std::shared_ptr<const config::Config>& config;
  const store::Store::Request& request;
  const Service::Inspector& inspect;
  store::Store& store;
  bool finds_writers;
};

/// `memo` keeps the directory's plans from one call to the next.
DirectoryReading ReadDirectory(const DirectoryRequest& asked, const locate::DirectoryInfo& directory,
                               const snapshot::Snapshot& snapshot, std::any& memo);

/// The metrics that health and the named views rest on.
snapshot::Names NamedMetrics(const config::Config& config);

}  // namespace multiproc::service
