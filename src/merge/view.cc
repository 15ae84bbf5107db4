#include "multiproc/merge/view.h"

#include <algorithm>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/check.h"

namespace multiproc::merge {
namespace {

/// A launcher that counts something of its own still has zeros for the engine's gauges, which must not dilute a mean.
bool IsUnmarkedRoot(const Member& member) {
  return member.family->policy.by_engine() && !member.rank->id && !member.rank->plan->engines.marked;
}

}  // namespace

void View::Plan(std::span<const MergedRank> ranks, const ViewOptions& options) {
  CHECK(std::ranges::adjacent_find(ranks, std::greater_equal(), &MergedRank::id) == ranks.end());
  if (selector_.kind == Selector::Kind::kSingle) ranks = RanksWithId(ranks, selector_.rank);
  if (options == options_ && std::ranges::equal(ranks, ranks_, &MergedRank::HasSamePlan)) {
    std::ranges::copy(ranks, ranks_.begin());
    return;
  }
  options_ = options;
  ranks_.assign(ranks.begin(), ranks.end());
  PlanFamilies();
  ApplyLimits();
  tables_.clear();
  for (const ViewFamily* family : shown_) tables_.push_back(family->table());
  serial_ = NextSerial();
}

Tables View::Merge(std::span<const MergedRank> ranks, const ViewOptions& options) {
  Plan(ranks, options);
  for (ViewFamily* family : shown_) family->Evaluate();
  return tables_;
}

void View::PlanFamilies() {
  Labelling labelling;
  if (selector_.kind != Selector::Kind::kSingle) {
    labelling.restores_label = !options_.label_of_ranks.empty();
    if (!ranks_.empty() && ranks_.back().id)
      labelling.rank_label = labelling.restores_label ? options_.label_of_ranks : options_.rank_label;
    labelling.constants = options_.constants;
    labelling.combine = selector_.kind == Selector::Kind::kCombined;
  }
  FamilyChoice choice = ChooseFamilies(ranks_, labelling.combine);
  exclusions_ = std::move(choice.exclusions);
  auto previous = std::exchange(families_, {});
  shown_.clear();
  const bool beside_ranks =
      std::ranges::any_of(ranks_, [](const MergedRank& rank) { return rank.id && rank.roster->shards.total() > 0; });
  for (std::vector<Member>& members : choice.families) {
    if (labelling.combine && beside_ranks) std::erase_if(members, IsUnmarkedRoot);
    if (members.empty()) continue;
    const std::pair id(members.front().family->name(), members.front().family->type());
    families_.insert(previous.extract(id));
    ViewFamily& family = families_[id];
    family.Plan(std::move(members), labelling);
    shown_.push_back(&family);
  }
}

void View::ApplyLimits() {
  const Limits& limits = options_.limits;
  const auto size_of = [](const ViewFamily* family) -> std::size_t { return family->layout().cells; };
  series_ = 0;
  for (const ViewFamily* family : shown_) series_ += size_of(family);
  if (series_ <= std::min(limits.series, limits.series_per_family)) return;

  std::vector<ViewFamily*> largest_first = shown_;
  std::ranges::stable_sort(largest_first, std::greater(), size_of);
  boost::unordered_flat_set<const ViewFamily*> left_out;
  for (const ViewFamily* family : largest_first) {
    const bool too_large = size_of(family) > limits.series_per_family;
    if (!too_large && series_ <= limits.series) break;
    exclusions_.push_back({.reason = Exclusion::Reason::kLimit,
                           .name = family->layout().name,
                           .type = family->layout().type,
                           .limit = too_large ? Limit::kSeriesPerFamily : Limit::kSeries,
                           .series = size_of(family),
                           .members = family->members()});
    series_ -= size_of(family);
    left_out.insert(family);
  }
  std::erase_if(shown_, [&](const ViewFamily* family) { return left_out.contains(family); });
}

}  // namespace multiproc::merge
