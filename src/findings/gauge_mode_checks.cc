#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "checks.h"
#include "multiproc/base/text.h"

namespace multiproc::findings {
namespace {

/// With fewer dead writers than this, or than live ones, a worker has only been restarted.
constexpr std::size_t kPile = 5;

/// One writer's value of one series.
struct Held {
  const snapshot::Shard* shard;
  double value;
};
using Writers = std::vector<Held>;  ///< The oldest first.

struct Suspicion {
  std::string seen;
  Mode better;
  std::string_view otherwise;  ///< Other modes that may be meant.
};

/// From 2001 to a year from now. The latest time of all, or the earliest, may well be a dead writer's.
bool IsUnixTime(double value, std::string_view metric) {
  return value >= 1e9 && value < WallSeconds() + 3.2e7 && metric.find("bytes") == std::string_view::npos;
}

std::size_t CountDead(const Writers& writers) {
  return std::ranges::count_if(writers, [](const Held& held) { return held.shard->dead(); });
}

bool IsPile(std::size_t dead, std::size_t all) { return dead >= kPile && dead >= all - dead; }

/// As when a module sets it on import, and forks start again from 0.
bool IsSetOnce(const Writers& writers) {
  const double first = writers.front().value;
  return first != 0 &&
         std::ranges::all_of(writers, [&](const Held& held) { return held.value == 0 || held.value == first; });
}

std::optional<Suspicion> SuspectPile(const Writers& writers) {
  const std::size_t dead = CountDead(writers);
  if (!IsPile(dead, writers.size())) return std::nullopt;
  const bool is_constant = IsSetOnce(writers) && std::ranges::any_of(writers, [](const Held& held) {
                             return held.value != 0 && !held.shard->dead();
                           });
  return Suspicion{fmt::format("it has a series for each writer, and {} of its {} have ended", dead, writers.size()),
                   {is_constant ? Fold::kMax : Fold::kAll, true},
                   " For an amount that the workers share, choose livesum; for a value that outlasts them, max."};
}

std::optional<Suspicion> SuspectSum(const Writers& writers) {
  const std::size_t dead = CountDead(writers);
  const double each = writers.back().value;
  const auto same = static_cast<std::size_t>(std::ranges::count(writers, each, &Held::value));
  if (each == 0 || writers.back().shard->dead() || !IsPile(dead, writers.size()) || same + 1 < writers.size())
    return std::nullopt;
  return Suspicion{fmt::format("each writer adds {} to it, and {} of its {} have ended", each, dead, writers.size()),
                   {Fold::kSum, true}};
}

std::optional<Suspicion> SuspectPinned(const Writers& writers, Fold fold, std::string_view metric) {
  const auto beats = [fold](const Held* one, const Held& other) {
    return one == nullptr || (fold == Fold::kMin ? other.value < one->value : other.value > one->value);
  };
  const Held* dead = nullptr;
  const Held* live = nullptr;
  for (const Held& held : writers) {
    const Held*& best = held.shard->dead() ? dead : live;
    if (!std::isnan(held.value) && beats(best, held)) best = &held;
  }
  if (dead == nullptr || live == nullptr || !beats(live, *dead) || IsUnixTime(dead->value, metric)) return std::nullopt;
  return Suspicion{fmt::format("it stays at {}, from {}, whose writer has ended; the live writers give {}", dead->value,
                               dead->shard->file_name, live->value),
                   {fold, true},
                   fold == Fold::kMin && dead->value == 0 ? " If forks never set it, choose max." : ""};
}

bool IsForkOf(const snapshot::Shard& child, const snapshot::Shard& parent, const host::ProcessTable* table) {
  return child.process && parent.process && child.process->forked && child.process->image == parent.process->image &&
         (child.process->parent == parent.process->pid ||
          (table != nullptr && table->DescendsFrom(*child.process, parent.process->pid)));
}

/// A 0 that was set looks the same on disk, so it takes more: no fork has set the gauge, and the 0 is from a live fork,
/// or among times.
std::optional<Suspicion> SuspectZeroOfFork(const Writers& all, Mode mode, std::string_view metric,
                                           const host::ProcessTable* table) {
  Writers writers;
  std::ranges::copy_if(all, std::back_inserter(writers),
                       [&](const Held& held) { return !mode.live || !held.shard->dead(); });
  const auto is_set = [](const Held& held) { return held.value != 0; };
  const auto setter = std::ranges::find_if(writers.rbegin(), writers.rend(), is_set);
  if (setter == writers.rend() || setter == writers.rbegin() ||
      std::ranges::any_of(writers, [](const Held& held) { return held.value < 0; }))
    return std::nullopt;
  const auto is_its_rival = [&](const Held& held) {
    return is_set(held) && held.shard != setter->shard && !held.shard->dead();
  };
  const auto is_unset = [&](const Held& held) { return IsForkOf(*held.shard, *setter->shard, table); };
  if (!IsUnixTime(setter->value, metric) &&
      (std::ranges::any_of(writers, is_its_rival) || std::none_of(writers.rbegin(), setter, is_unset)))
    return std::nullopt;
  return Suspicion{fmt::format("it is 0, though {} has {}: a forked process starts again from 0, and that wins",
                               setter->shard->file_name, setter->value),
                   {Fold::kMax, mode.live}};
}

std::optional<Suspicion> Suspect(const Writers& writers, Mode mode, std::string_view metric,
                                 const host::ProcessTable* table) {
  if (mode.fold == Fold::kMin) {
    if (auto suspicion = SuspectZeroOfFork(writers, mode, metric, table)) return suspicion;
  }
  if (mode.fold == Fold::kAll) return SuspectPile(writers);
  if (mode.fold == Fold::kSum) return SuspectSum(writers);
  return mode.live ? std::nullopt : SuspectPinned(writers, mode.fold, metric);
}

/// The writers of each series that no rule decides.
std::map<std::uint32_t, Writers> WritersBySlot(const snapshot::Metric& metric, const merge::Policy& policy) {
  // With the times at hand, thousands of shards are sorted without a look at each.
  std::vector<std::tuple<std::int64_t, const snapshot::Shard*, const snapshot::HeldEntries*>> holders;
  for (const auto& [shard, holding] : metric.holders) holders.emplace_back(shard->file.born_ns(), shard, &holding);
  std::ranges::sort(holders, [](const auto& a, const auto& b) {
    return get<0>(a) != get<0>(b) ? get<0>(a) < get<0>(b) : IsNewer(*get<1>(b), *get<1>(a));
  });
  std::map<std::uint32_t, Writers> by_slot;
  for (const auto& [born, shard, holding] : holders) {
    for (const std::uint32_t entry : holding->entries) {
      if (!policy.by_series.empty()) {
        const merge::Policy own = policy.For(shard->entries.labels(entry));
        if (own.within_rank || own.dropped()) continue;
      }
      Writers& writers = by_slot[shard->entries.slots[entry]];
      if (writers.empty() || writers.back().shard != shard) writers.push_back({shard, shard->entries.values[entry]});
    }
  }
  return by_slot;
}

Finding Describe(const std::string& name, Mode written, const Suspicion& suspicion) {
  return {"gauge_mode_suspect", name, fmt::format("its mode is {}: {}", ToString(written), suspicion.seen), name,
          fmt::format(
              "Add the rule {{match: {0}, within_rank: {1}}}, or give the Gauge multiprocess_mode=\"{1}\".{2} If "
              "the mode is meant, say so with within_rank: {3}.",
              Quoted(locate::EscapeGlob(name)), ToString(suspicion.better), suspicion.otherwise, ToString(written))};
}

}  // namespace

void CheckGaugeModes(const service::RankInHand& seen, const host::ProcessTable* table, Findings& out) {
  const snapshot::Snapshot& snapshot = seen.snapshot;
  const bool has_dead = snapshot.shard_tally[Liveness::kDead] > 0;
  for (const merge::RankFamily& family : seen.rank.plan->families) {
    const merge::Policy& policy = family.policy;
    if (!family.is_gauge() || family.overflow || policy.within_rank || policy.dropped() ||
        seen.config.roster.marker.Is(family.name()))
      continue;
    const Mode written = family.mode.in_force;
    Mode mode = written;
    if (mode.fold == Fold::kAll && policy.DropsWithWriters("pid")) mode.fold = Fold::kMax;
    if (mode.fold == Fold::kAll && policy.thins_dead_writers()) continue;
    if (mode.fold == Fold::kMostRecent || (mode.fold != Fold::kMin && (mode.live || !has_dead))) continue;

    for (const auto& [slot, writers] : WritersBySlot(family.MetricIn(snapshot), policy)) {
      if (const auto suspicion = Suspect(writers, mode, family.name(), table)) {
        out.push_back(Describe(family.name(), written, *suspicion));
        break;
      }
    }
  }
}

}  // namespace multiproc::findings
