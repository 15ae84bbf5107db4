#include "multiproc/service/service.h"

#include <cerrno>

#include <fmt/format.h>

namespace multiproc::service {

void Service::Configure(config::Config config) {
  config_ = std::move(config);
  merger_.Configure({config_.rules, config_.rank_label, config_.labels, config_.limits});

  // The limits are on series served. The store only has to stop well before memory runs out, and a
  // family that loses labels may need many entries for few series.
  const auto cells_of_metric = [this](const std::string& name) {
    const rules::Policy policy = config_.rules.For(name, shard::Type::kCounter);
    return policy.drop_labels && !policy.dropped() ? SIZE_MAX : config_.limits.series_per_family;
  };
  const std::size_t cells = 2 * std::max(config_.limits.series, Limits().series);
  store_.Configure(
      {config_.layout, config_.limits, config_.probe_liveness, {cells_of_metric, cells}, config_.rules.engine_marker});
}

const Status& Service::Refresh(store::Depth depth, watch::Rank only) {
  status_ = store_.Refresh(depth, only);
  merger_.Follow(store_.directories());
  return status_;
}

const merge::View& Service::Merge(const merge::Selector& selector) { return merger_.Merge(selector, WallSeconds()); }

Result<const merge::View*> Service::Scrape(const merge::Selector& selector) {
  const merge::View& view = Merge(selector);
  if (selector.kind != merge::Selector::Kind::kSingle) return &view;
  const auto standing = findings::StandingOf(selector.rank, store_, merger_);
  if (!standing) return Error{"there is no " + watch::RankName(selector.rank), ENOENT};
  if (standing->state == findings::RankState::kUp) return &view;
  return Error{fmt::format("{} is {}", watch::RankName(selector.rank), ToString(standing->state))};
}

merge::Selector Service::SelectorOf(config::View view) {
  return {view == config::View::kCombined ? merge::Selector::Kind::kCombined : merge::Selector::Kind::kRanks};
}

}  // namespace multiproc::service
