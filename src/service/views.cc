// The part of `Views` that serves the named views.

#include "multiproc/service/views.h"

#include <fmt/format.h>

#include "multiproc/base/heap.h"
#include "multiproc/base/result.h"
#include "multiproc/base/text.h"

namespace multiproc::service {
namespace {

Result<const query::ViewDefinition*> FindDefinition(const config::Config& config, const std::string& name) {
  const auto found = config.views.find(name);
  if (found != config.views.end() && !found->second.metrics.empty()) return &found->second;
  if (found != config.views.end() && config.awaits_server())
    return Error{fmt::format("there is no view {} until the metrics of a known server are found", Quoted(name))};
  std::vector<std::string> known;
  for (const auto& [other, view] : config.views) known.push_back(other);
  return Error{fmt::format("there is no view {}; the named views are: {}", Quoted(name),
                           known.empty() ? "none" : Join(known, ", ")),
               Cause::kNotFound};
}

/// A rank that `layout.ranks` leaves out does not make the service a serving one.
Status CheckServing(const Reading& reading, const merge::Selector& selector) {
  const bool is_single = selector.kind == merge::Selector::Kind::kSingle;
  const auto& expected = reading.config->layout.expected;
  std::string why;
  for (const auto& [rank, health] : reading.health) {
    if (is_single ? rank != selector.rank : !expected.empty() && !(rank && expected.contains(*rank))) continue;
    if (health.is_up() && !Fails(health.verdict.health)) return {};
    if (why.empty())
      why = fmt::format("{} is {}: {}", RankName(rank), ToString(health.verdict.health), health.verdict.reason);
  }
  if (why.empty()) return Error{"there is no " + RankName(selector.rank), Cause::kNotFound};
  return Error{is_single ? why : "no rank is serving; " + why};
}

/// What is left of a rank that is down or starting is no load, and no capacity.
std::vector<merge::MergedRank> RanksThatHoldWork(const Reading& reading) {
  std::vector<merge::MergedRank> ranks = reading.ranks;
  std::erase_if(ranks, [&](const merge::MergedRank& rank) {
    const auto found = reading.health.find(rank.id);
    if (found == reading.health.end()) return false;
    const health::Health health = found->second.verdict.health;
    return health == health::Health::kDown || health == health::Health::kStarting;
  });
  return ranks;
}

Table Find(Tables tables, std::string_view family) {
  const auto found = std::ranges::lower_bound(
      tables, family, {}, [](const Table& table) -> std::string_view { return table.layout->name; });
  return found != tables.end() && found->layout->name == family ? *found : Table();
}

/// A default must not stand in for a metric that is there and cannot be read, nor for those of another server.
Status CheckInputs(const query::ViewDefinition& definition, const merge::View& view, const Reading& reading,
                   bool is_service) {
  const std::vector<std::string_view> names = definition.Families();
  bool has_any = names.empty() || (reading.usage && std::ranges::any_of(names, UsageTables::Has));
  for (const std::string_view name : names) {
    const auto is_read = [&](const merge::Exclusion& one) {
      return one.name == name && definition.Reads(name, one.type);
    };
    if (std::ranges::any_of(view.exclusions(), is_read))
      return Error{fmt::format("it reads {}, which is over a limit or in a conflict", name)};
    for (const merge::MergedRank& rank : reading.ranks) {
      const merge::RankFamily* family = rank.plan->Find(name);
      if (family == nullptr) continue;
      const auto is_read_here = [&] { return definition.Reads(name, family->type()); };
      if (family->policy.dropped() && is_read_here())
        return Error{fmt::format("it reads {}, which a rule drops", name)};
      const auto& across = family->policy.across_ranks;
      if (is_service && across && across->method == merge::Across::Method::kOmit && is_read_here())
        return Error{fmt::format("it reads {}, which a rule omits from the combined view", name)};
      has_any = has_any || is_read_here();
    }
  }
  if (has_any) return {};
  return Error{"the shards have none of the metrics that it reads under the profile " + reading.config->profile};
}

}  // namespace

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

Result<Tables> Views::ScrapeNamed(const Reading& reading, const std::string& name, const merge::Selector& selector) {
  const config::Config& config = *reading.config;
  const auto definition = FindDefinition(config, name);
  if (!definition) return definition.error();
  if (const Status serving = CheckServing(reading, selector); !serving) return serving.error();

  const heap::Ceiling ceiling(config.limits.memory);
  const bool is_service = selector.kind != merge::Selector::Kind::kSingle;
  merge::View& view = of_named_metrics_.try_emplace(selector, selector).first->second;
  const Tables all = view.Merge(reading.ranks, OptionsOf(reading, {}));
  const std::vector<merge::MergedRank> holding = is_service ? RanksThatHoldWork(reading) : reading.ranks;
  // Totals come from every rank, so that they never fall.
  const Tables gauges =
      holding.size() < reading.ranks.size() ? of_working_ranks_.Merge(holding, OptionsOf(reading, {})) : all;
  const Tables usage = usage_of_named_[selector].AddTo({}, reading.usage, selector, config.rank_label, {});
  const auto source = [all, gauges, usage](std::string_view family) {
    const Table table = Find(all, family);
    if (table.layout == nullptr) return Find(usage, family);
    return table.layout->type == Type::kGauge ? Find(gauges, family) : table;
  };
  const Status readable = CheckInputs(**definition, view, reading, is_service);
  auto tables = readable ? evaluators_[{name, selector}].Evaluate(**definition, {source, config.labels, is_service})
                         : readable.error();
  if (!tables) return Error{fmt::format("the view {} cannot be served: {}", name, tables.error().message)};
  return tables;
}

}  // namespace multiproc::service
