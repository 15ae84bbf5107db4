#include "multiproc/merge/merger.h"

#include <algorithm>

namespace multiproc::merge {
namespace {

watch::Rank RankOf(const RankMerge* rank) { return rank->directory().rank(); }

}  // namespace

// The views stay, and with them the values last served.
void Merger::Configure(Options options) {
  ranks_.clear();
  merges_.clear();
  options_ = std::move(options);
}

void Merger::Follow(std::span<store::Directory* const> directories) {
  auto previous = std::exchange(merges_, {});
  ranks_.clear();
  for (store::Directory* directory : directories) {
    merges_.insert(previous.extract(directory->serial()));
    ranks_.push_back(&merges_.try_emplace(directory->serial(), *directory, options_.rules).first->second);
  }
  std::erase_if(views_, [this](const auto& view) {
    return view.first.kind == Selector::Kind::kSingle && RanksOf(view.first).empty();
  });
}

std::span<RankMerge* const> Merger::RanksOf(const Selector& selector) const {
  if (selector.kind != Selector::Kind::kSingle) return ranks_;
  return std::ranges::equal_range(ranks_, selector.rank, {}, RankOf);
}

const RankMerge* Merger::Find(watch::Rank rank) const {
  const auto found = RanksOf({Selector::Kind::kSingle, rank});
  return found.empty() ? nullptr : found.front();
}

const View& Merger::Plan(const Selector& selector) {
  const auto ranks = RanksOf(selector);
  for (RankMerge* rank : ranks) rank->Plan();
  Labelling labelling;
  if (selector.kind != Selector::Kind::kSingle) {
    if (!ranks.empty() && RankOf(ranks.back())) labelling.rank_label = options_.rank_label;
    labelling.constants = options_.constants;
    labelling.combine = selector.kind == Selector::Kind::kCombined;
  }
  View& view = views_[selector];
  view.Plan(ranks, labelling, options_.limits);
  return view;
}

const View& Merger::Merge(const Selector& selector, double now) {
  Plan(selector);
  for (RankMerge* rank : RanksOf(selector)) rank->Evaluate(now);
  View& view = views_.at(selector);
  view.Evaluate();
  return view;
}

}  // namespace multiproc::merge
