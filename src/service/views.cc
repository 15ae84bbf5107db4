#include "multiproc/service/views.h"

#include <fmt/format.h>

#include "multiproc/base/check.h"
#include "multiproc/base/heap.h"

namespace multiproc::service {

merge::Selector SelectorOf(config::DefaultView view) {
  return {view == config::DefaultView::kCombined ? merge::Selector::Kind::kCombined : merge::Selector::Kind::kRanks};
}

merge::ViewOptions Views::OptionsOf(const Reading& reading, Labels constants) {
  const config::Config& config = *reading.config;
  const bool restores_label = reading.refreshed.ranks_from_label && !config.names_rank_label;
  return {config.rank_label, std::move(constants), config.limits, restores_label ? config.ranks_from_label : ""};
}

Tables Views::Merge(const Reading& reading, const merge::Selector& selector) {
  CHECK(static_cast<bool>(reading.status()));
  const heap::Ceiling ceiling(reading.config->limits.memory);
  merge::View& view = ViewOf(selector);
  return view.Merge(reading.ranks, OptionsOf(reading, reading.config->labels));
}

Result<Tables> Views::Scrape(const Reading& reading, const merge::Selector& selector) {
  if (selector.kind == merge::Selector::Kind::kSingle) {
    const roster::Roster* roster = reading.RosterOf(selector.rank);
    if (roster == nullptr && selector.rank) return Error{"there is no " + RankName(selector.rank), Cause::kNotFound};
    if (roster == nullptr || !roster->is_served())
      return Error{fmt::format("{} is {}", RankName(selector.rank),
                               ToString(roster != nullptr ? roster->state : roster::RankState::kMissing))};
  }
  return usage_[selector].AddTo(Merge(reading, selector), reading.usage, selector, reading.rank_label(),
                                reading.config->labels);
}

const merge::View& Views::Plan(const Reading& reading, const merge::Selector& selector) {
  const heap::Ceiling ceiling(reading.config->limits.memory);
  merge::View& view = ViewOf(selector);
  // A passing failure must not cost the view its memory of the totals.
  if (reading.status()) view.Plan(reading.ranks, OptionsOf(reading, reading.config->labels));
  return view;
}

}  // namespace multiproc::service
