#pragma once

#include <optional>
#include <vector>

#include "multiproc/endpoints/router.h"
#include "multiproc/service/service.h"

namespace multiproc::endpoints {

/// The last view that was served, if it was small. It is served again only for a new reading in which nothing that it
/// rests on has changed, as with a rank that is idle or is scraped more often than it is written.
class LastReply {
 public:
  /// Null unless it answers the request.
  const http::Response* Find(const DataRequest& request, const service::Reading& reading) const;
  void Keep(const DataRequest& request, const service::Reading& reading, const http::Response& response);

 private:
  DataRequest request_;
  std::optional<http::Response> response_;
  std::shared_ptr<const config::Config> config_;
  std::shared_ptr<const host::UsageByRank> usage_;
  std::vector<merge::MergedRank> ranks_;
  health::HealthByRank health_;
};

}  // namespace multiproc::endpoints
