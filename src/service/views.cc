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

Status CheckServing(const Reading& reading, const merge::Selector& selector) {
  const bool is_single = selector.kind == merge::Selector::Kind::kSingle;
  std::string why;
  for (const auto& [rank, health] : reading.health) {
    if (is_single ? rank != selector.rank : !reading.Counts(rank)) continue;
    if (health.is_up() && health.verdict.is_ready()) return {};
    if (why.empty())
      why = fmt::format("{} is {}: {}", RankName(rank), ToString(health.verdict.health), health.verdict.reason);
  }
  if (why.empty()) return Error{"there is no " + RankName(selector.rank), Cause::kNotFound};
  return Error{is_single ? why : "no rank is serving; " + why};
}

/// What is left of such a rank is no load, and no capacity. A stalled one still holds its requests.
bool IsOutOfService(const health::Verdict& verdict) {
  using enum health::Health;
  return verdict.health == kDown || verdict.health == kStarting || verdict.health == kPaused ||
         verdict.nuance == health::Nuance::kRemoved;
}

bool HasNoLoad(const health::Verdict& verdict) { return IsOutOfService(verdict) || verdict.has_stale_load; }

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
      if (is_service && family->policy.omitted_from_combined() && is_read_here())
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

Tables Views::Usage(const Reading& reading, const merge::Selector& selector) {
  return usage_[selector].AddTo({}, reading.usage, selector, reading.rank_label(), reading.config->labels);
}

const merge::View& Views::Plan(const Reading& reading, const merge::Selector& selector) {
  const heap::Ceiling ceiling(reading.config->limits.memory);
  merge::View& view = ViewOf(selector);
  // A passing failure must not cost the view its memory of the totals.
  if (reading.status()) view.Plan(reading.ranks, OptionsOf(reading, reading.config->labels));
  return view;
}

Result<Tables> Views::ScrapeNamed(const Reading& reading, const std::string& name, const merge::Selector& selector) {
  Result<Tables> tables =
      reading.status() ? EvaluateNamed(reading, name, selector) : Error{reading.status().error().message};
  const auto view = reading.config->views.find(name);
  if (tables || tables.error().cause == Cause::kNotFound || view == reading.config->views.end() ||
      view->second.when_down.empty())
    return tables;
  return when_down_.EvaluateDown(view->second, reading.config->labels);
}

Result<Tables> Views::EvaluateNamed(const Reading& reading, const std::string& name, const merge::Selector& selector) {
  const config::Config& config = *reading.config;
  const auto definition = FindDefinition(config, name);
  if (!definition) return definition.error();
  if (const Status serving = CheckServing(reading, selector); !serving) return serving.error();

  const heap::Ceiling ceiling(config.limits.memory);
  const bool is_service = selector.kind != merge::Selector::Kind::kSingle;
  merge::View& view = of_named_metrics_.try_emplace(selector, selector).first->second;
  merge::ViewOptions options = OptionsOf(reading, {});
  options.keeps_ended = true;
  const Tables all = view.Merge(reading.ranks, options);
  const auto without = [&](bool (*is_left_out)(const health::Verdict&), merge::View& merger) {
    const auto goes = [&](const merge::MergedRank& rank) {
      const auto found = reading.health.find(rank.id);
      return found != reading.health.end() && (is_service || rank.id == selector.rank) &&
             is_left_out(found->second.verdict);
    };
    if (std::ranges::none_of(reading.ranks, goes)) return all;
    std::vector<merge::MergedRank> rest;
    std::ranges::remove_copy_if(reading.ranks, std::back_inserter(rest), goes);
    return is_service ? merger.Merge(rest, options) : Tables();
  };
  const Tables usage = usage_of_named_[selector].AddTo({}, reading.usage, selector, config.rank_label, {});
  // Totals come from every rank, so that they never fall.
  const auto source = [all, usage](Tables gauges) {
    return [all, gauges, usage](std::string_view family) {
      const Table table = Find(all, family);
      if (table.layout == nullptr) return Find(usage, family);
      return table.layout->type == Type::kGauge ? Find(gauges, family) : table;
    };
  };
  const Tables working = without(IsOutOfService, of_working_ranks_);
  const bool any_is_stale =
      std::ranges::any_of(reading.health, [](const auto& rank) { return rank.second.verdict.has_stale_load; });
  const query::ViewEvaluator::ViewInput input{source(working), config.labels, is_service,
                                              source(any_is_stale ? without(HasNoLoad, of_loaded_ranks_) : working)};
  const Status readable = CheckInputs(**definition, view, reading, is_service);
  auto tables = readable ? evaluators_[{name, selector}].Evaluate(**definition, input) : readable.error();
  if (!tables) return Error{fmt::format("the view {} cannot be served: {}", name, tables.error().message)};
  return tables;
}

}  // namespace multiproc::service
