#include "multiproc/merge/view.h"

#include <algorithm>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/result.h"

namespace multiproc::merge {
namespace {

using Members = std::vector<Member>;
using Reason = Exclusion::Reason;

const RankFamily& FirstOf(const Members& members) { return *members.front().family; }

void Exclude(FamilyChoice& choice, Members& members, Reason reason, const Members* rival) {
  Exclusion exclusion{.reason = reason, .name = FirstOf(members).name(), .type = FirstOf(members).type()};
  if (rival != nullptr) {
    exclusion.rival = FirstOf(*rival).name();
    exclusion.rival_type = FirstOf(*rival).type();
  }
  exclusion.members = std::exchange(members, {});
  choice.exclusions.push_back(std::move(exclusion));
}

/// `families` are in order of metric name, so the types of one name are neighbours.
void ExcludeTypeConflicts(FamilyChoice& choice) {
  Members* kept = nullptr;
  for (Members& members : choice.families) {
    if (kept == nullptr || FirstOf(*kept).metric_name() != FirstOf(members).metric_name()) {
      kept = &members;
    } else if (Prevails(Leading(members).family->leader, Leading(*kept).family->leader)) {
      Exclude(choice, *std::exchange(kept, &members), Reason::kTypeConflict, &members);
    } else {
      Exclude(choice, members, Reason::kTypeConflict, kept);
    }
  }
}

/// In one shard, the family that came later is the newer.
bool IsNewerFamily(const Members* a, const Members* b) {
  const auto newest = [](const Members& members) -> const RankFamily& {
    return *std::ranges::min(members, snapshot::IsNewer, [](const Member& member) -> const snapshot::ShardInfo& {
              return member.family->newest;
            }).family;
  };
  const RankFamily& first = newest(*a);
  const RankFamily& second = newest(*b);
  if (IsNewer(second.newest, first.newest)) return false;
  return IsNewer(first.newest, second.newest) || first.place_in_newest > second.place_in_newest;
}

void ExcludeNameCollisions(FamilyChoice& choice) {
  const auto claims = [](const Members& members) {
    return ClaimedNames(FirstOf(members).name(), FirstOf(members).type());
  };
  boost::unordered_flat_map<std::string, Members*, std::hash<std::string>> owners;
  std::vector<Members*> contested;
  for (Members& members : choice.families) {
    for (std::string& name : claims(members)) {
      const auto [owner, is_new] = owners.emplace(std::move(name), &members);
      if (!is_new) contested.insert(contested.end(), {owner->second, &members});
    }
  }
  std::ranges::sort(contested, IsNewerFamily);
  contested.erase(std::ranges::unique(contested).begin(), contested.end());
  owners.clear();
  for (Members* members : contested) {
    const std::vector<std::string> names = claims(*members);
    const auto taken = std::ranges::find_if(names, [&](const std::string& name) { return owners.contains(name); });
    if (taken != names.end()) {
      Exclude(choice, *members, Reason::kNameCollision, owners.at(*taken));
    } else {
      for (const std::string& name : names) owners.emplace(name, members);
    }
  }
}

void ExcludeOverflows(FamilyChoice& choice) {
  for (Members& members : choice.families) {
    const auto full =
        std::ranges::find_if(members, [](const Member& member) { return member.family->overflow.has_value(); });
    if (full == members.end()) continue;
    const snapshot::Overflow overflow = full->family->overflow.value_or(snapshot::Overflow());
    Exclude(choice, members, Reason::kLimit, nullptr);
    choice.exclusions.back().limit = overflow.limit;
    choice.exclusions.back().series = overflow.series;
  }
}

/// A launcher that counts something of its own still has zeros for the engine's gauges, which must not dilute a mean.
bool IsUnmarkedRoot(const Member& member) {
  return member.family->policy.by_engine() && !member.rank->id && !member.rank->plan->engines.marked;
}

}  // namespace

const Member& Leading(std::span<const Member> members) {
  return *std::ranges::min_element(members, snapshot::Prevails, [](const Member& member) -> const snapshot::ShardInfo& {
    return member.family->leader;
  });
}

const MergedRank* FindLauncher(std::span<const MergedRank> ranks) {
  return ranks.size() > 1 && ranks.front().only_zeros ? ranks.data() : nullptr;
}

FamilyChoice ChooseFamilies(std::span<const MergedRank> ranks, bool combine) {
  const MergedRank* launcher = FindLauncher(ranks);
  std::map<std::pair<std::string_view, Type>, Members> by_metric;
  const auto add = [&](const MergedRank& rank, const RankFamily& family) {
    if (!family.policy.dropped()) by_metric[{family.metric_name(), family.type()}].push_back({&rank, &family});
  };
  for (const MergedRank& rank : ranks.subspan(launcher != nullptr ? 1 : 0)) {
    for (const RankFamily& family : rank.plan->families) add(rank, family);
  }
  if (launcher != nullptr && combine) {
    for (const RankFamily& family : launcher->plan->families) {
      const auto next = by_metric.lower_bound({family.metric_name(), Type{}});
      if (next == by_metric.end() || next->first.first != family.metric_name()) add(*launcher, family);
    }
  }
  FamilyChoice choice;
  for (auto& [id, members] : by_metric) choice.families.push_back(std::move(members));
  for (const auto exclude : {ExcludeTypeConflicts, ExcludeNameCollisions, ExcludeOverflows}) {
    exclude(choice);
    std::erase_if(choice.families, [](const Members& members) { return members.empty(); });
  }
  std::ranges::sort(choice.families, {},
                    [](const Members& members) -> const std::string& { return FirstOf(members).name(); });
  return choice;
}

void View::Plan(std::span<const MergedRank> ranks, const ViewOptions& options) {
  CHECK(std::ranges::adjacent_find(ranks, std::greater_equal(), &MergedRank::id) == ranks.end());
  if (selector_.kind == Selector::Kind::kSingle) ranks = RanksWithId(ranks, selector_.rank);
  bool has_changed = options != options_ || !std::ranges::equal(ranks, ranks_, &MergedRank::HasSamePlan);
  if (has_changed) {
    options_ = options;
    ranks_.assign(ranks.begin(), ranks.end());
    PlanFamilies();
  } else {
    std::ranges::copy(ranks, ranks_.begin());
  }
  if (std::ranges::any_of(ranks_, [](const MergedRank& rank) { return !rank.values->ended.empty(); })) {
    for (auto& [id, family] : families_) has_changed = family.FindEnded() || has_changed;
  }
  if (!has_changed) return;
  ApplyLimits();
  tables_.clear();
  for (const ViewFamily* family : shown_) tables_.push_back(family->table());
}

Tables View::Merge(std::span<const MergedRank> ranks, const ViewOptions& options) {
  Plan(ranks, options);
  for (ViewFamily* family : shown_) {
    family->Evaluate();
    if (!options_.keeps_ended) family->LeaveOutEnded();
  }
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
  ranks_exclusions_ = exclusions_.size();
  auto previous = std::exchange(families_, {});
  const bool beside_ranks =
      std::ranges::any_of(ranks_, [](const MergedRank& rank) { return rank.id && rank.roster->shards.total() > 0; });
  for (std::vector<Member>& members : choice.families) {
    if (labelling.combine && beside_ranks) std::erase_if(members, IsUnmarkedRoot);
    if (members.empty()) continue;
    const std::pair id(members.front().family->name(), members.front().family->type());
    families_.insert(previous.extract(id));
    families_[id].Plan(std::move(members), labelling);
  }
}

void View::ApplyLimits() {
  const Limits& limits = options_.limits;
  exclusions_.resize(ranks_exclusions_);
  shown_.clear();
  series_ = 0;
  for (auto& [id, family] : families_) series_ += shown_.emplace_back(&family)->size();
  if (series_ <= std::min(limits.series, limits.series_per_family)) return;

  std::vector<ViewFamily*> largest_first = shown_;
  std::ranges::stable_sort(largest_first, std::greater(), &ViewFamily::size);
  boost::unordered_flat_set<const ViewFamily*> left_out;
  for (const ViewFamily* family : largest_first) {
    const bool too_large = family->size() > limits.series_per_family;
    if (!too_large && series_ <= limits.series) break;
    exclusions_.push_back({.reason = Exclusion::Reason::kLimit,
                           .name = family->layout().name,
                           .type = family->layout().type,
                           .limit = too_large ? Limit::kSeriesPerFamily : Limit::kSeries,
                           .series = family->size(),
                           .members = family->members()});
    series_ -= family->size();
    left_out.insert(family);
  }
  std::erase_if(shown_, [&](const ViewFamily* family) { return left_out.contains(family); });
}

}  // namespace multiproc::merge
