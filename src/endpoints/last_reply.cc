#include "multiproc/endpoints/last_reply.h"

#include <algorithm>

namespace multiproc::endpoints {

const http::Response* LastReply::Find(const DataRequest& request, const service::Reading& reading) const {
  const auto same_rank = [](const merge::MergedRank& a, const merge::MergedRank& b) {
    return a.values == b.values && a.HasSamePlan(b);
  };
  const auto verdict = [](const auto& rank) {
    return std::tuple(rank.first, rank.second.roster->state, rank.second.verdict.health);
  };
  const bool answers = response_ && request == request_ && reading.status() && reading.config == config_ &&
                       reading.usage == usage_ && std::ranges::equal(reading.ranks, ranks_, same_rank) &&
                       std::ranges::equal(reading.health, health_, {}, verdict, verdict);
  return answers ? &*response_ : nullptr;
}

void LastReply::Keep(const DataRequest& request, const service::Reading& reading, const http::Response& response) {
  constexpr std::size_t kMostBytes = 256 << 10;
  if (request.kind != DataRequest::Resource::kView && request.kind != DataRequest::Resource::kNamedView) return;
  if (response.status != 200 || response.body->view().size() > kMostBytes) {
    *this = {};
    return;
  }
  request_ = request;
  response_ = response;
  config_ = reading.config;
  usage_ = reading.usage;
  ranks_ = reading.ranks;
  health_ = reading.health;
}

}  // namespace multiproc::endpoints
