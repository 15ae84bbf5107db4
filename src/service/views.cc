#include "multiproc/service/views.h"

#include <fmt/format.h>

#include "multiproc/base/check.h"
#include "multiproc/base/heap.h"

namespace multiproc::service {

merge::Selector SelectorOf(config::DefaultView view) {
  return {view == config::DefaultView::kCombined ? merge::Selector::Kind::kCombined : merge::Selector::Kind::kRanks};
}

std::string RankLabelOf(const Reading& reading) {
  const config::Config& config = *reading.config;
  // Without a root, the ranks that are expected are taken to come from the label.
  const bool from_label = reading.ranks.empty() ? !config.ranks_from_label.empty() : reading.ranks.front().from_label;
  return from_label && !config.names_rank_label ? config.ranks_from_label : config.rank_label;
}

merge::ViewOptions Views::OptionsOf(const config::Config& config, Labels constants) {
  return {config.rank_label, std::move(constants), config.limits,
          config.names_rank_label ? "" : config.ranks_from_label};
}

// The views outlast a new configuration, and with them the totals last served.
merge::View& Views::ViewOf(const Reading& reading, const merge::Selector& selector) {
  if (config_ != reading.config) {
    config_ = reading.config;
    options_ = OptionsOf(*config_, config_->labels);
  }
  return views_.try_emplace(selector, selector).first->second;
}

Tables Views::Merge(const Reading& reading, const merge::Selector& selector) {
  CHECK(static_cast<bool>(reading.status()));
  const heap::Ceiling ceiling(reading.config->limits.memory);
  merge::View& view = ViewOf(reading, selector);
  return view.Merge(reading.ranks, options_);
}

Result<Tables> Views::Scrape(const Reading& reading, const merge::Selector& selector) {
  if (selector.kind == merge::Selector::Kind::kSingle) {
    const auto state = findings::ServedState(selector.rank, reading);
    if (!state) return Error{"there is no " + RankName(selector.rank), Cause::kNotFound};
    if (state != health::RankState::kUp)
      return Error{fmt::format("{} is {}", RankName(selector.rank), ToString(*state))};
  }
  return usage_[selector].AddTo(Merge(reading, selector), reading.usage, selector, RankLabelOf(reading),
                                reading.config->labels);
}

const merge::View& Views::Plan(const Reading& reading, const merge::Selector& selector) {
  const heap::Ceiling ceiling(reading.config->limits.memory);
  merge::View& view = ViewOf(reading, selector);
  // A passing failure must not cost the view its memory of the totals.
  if (reading.status()) view.Plan(reading.ranks, options_);
  return view;
}

findings::Diagnosis Views::Diagnose(const Reading& reading) {
  const heap::Ceiling ceiling(reading.config->limits.memory);
  return diagnoser_.Diagnose(reading, Plan(reading, {merge::Selector::Kind::kRanks}), Clock::now());
}

}  // namespace multiproc::service
