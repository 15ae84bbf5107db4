#include "multiproc/merge/view.h"

#include <algorithm>

namespace multiproc::merge {
namespace {

/// A launcher that counts something of its own still has zeros for the engine's gauges, which must not dilute a mean.
bool IsUnmarkedRoot(const Member& member) {
  return member.family->policy.by_engine() && !member.rank->directory().rank() && !member.rank->election().marked;
}

}  // namespace

void View::Plan(std::span<RankMerge* const> ranks, const Labelling& labelling, const Limits& limits) {
  const auto input = [](const RankMerge* rank) { return std::pair(rank->version(), rank->directory().rank()); };
  const bool with_launcher = FindLauncher(ranks) != nullptr;
  if (version_ != 0 && with_launcher == planned_with_launcher_ && std::ranges::equal(ranks, planned_for_, {}, input))
    return;
  planned_with_launcher_ = with_launcher;
  planned_for_.clear();
  std::ranges::transform(ranks, std::back_inserter(planned_for_), input);

  Lineup lineup = LineUp(ranks, labelling.combine);
  exclusions_ = std::move(lineup.exclusions);
  auto previous = std::exchange(families_, {});
  shown_.clear();
  const bool beside_ranks = std::ranges::any_of(
      ranks, [](const RankMerge* rank) { return rank->directory().rank() && !rank->directory().shards().empty(); });
  for (std::vector<Member>& members : lineup.families) {
    if (labelling.combine && beside_ranks) std::erase_if(members, IsUnmarkedRoot);
    if (members.empty()) continue;
    const std::pair id(members.front().family->table.name, members.front().family->table.type);
    families_.insert(previous.extract(id));
    ViewFamily& family = families_[id];
    family.Plan(std::move(members), labelling);
    shown_.push_back(&family);
  }
  ApplyLimits(limits);
  tables_.clear();
  for (const ViewFamily* family : shown_) tables_.push_back(&family->table());
  version_ = store::NextVersion();
}

void View::ApplyLimits(const Limits& limits) {
  const auto size_of = [](const ViewFamily* family) { return family->table().values.size(); };
  series_ = 0;
  for (const ViewFamily* family : shown_) series_ += size_of(family);
  if (series_ <= std::min(limits.series, limits.series_per_family)) return;

  std::vector<ViewFamily*> largest_first = shown_;
  std::ranges::stable_sort(largest_first, std::greater(), size_of);
  boost::unordered_flat_set<const ViewFamily*> left_out;
  for (const ViewFamily* family : largest_first) {
    const bool too_large = size_of(family) > limits.series_per_family;
    if (!too_large && series_ <= limits.series) break;
    exclusions_.push_back({.reason = too_large ? Exclusion::Reason::kFamilyLimit : Exclusion::Reason::kTotalLimit,
                           .name = family->table().name,
                           .type = family->table().type,
                           .series = size_of(family),
                           .members = family->members()});
    series_ -= size_of(family);
    left_out.insert(family);
  }
  std::erase_if(shown_, [&](const ViewFamily* family) { return left_out.contains(family); });
}

void View::Evaluate() {
  for (ViewFamily* family : shown_) family->Evaluate();
}

}  // namespace multiproc::merge
