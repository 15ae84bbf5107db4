#include <algorithm>
#include <map>
#include <set>

#include "explanation_parts.h"
#include "multiproc/base/text.h"
#include "multiproc/exposition/encoder.h"
#include "multiproc/findings/diagnosis.h"
#include "multiproc/merge/merged_rank.h"
#include "multiproc/report/query.h"
#include "multiproc/report/reports.h"

namespace multiproc::report {
namespace {

using merge::Member;

json::array DescribeRules(const merge::Policy& policy) {
  json::array described;
  const auto add = [&](const merge::Rule& rule, std::string_view only_key) {
    for (const auto& [key, value] : rule.Settings()) {
      if (!only_key.empty() && key != only_key) continue;
      described.push_back(json::object{
          {"key", key}, {"value", value}, {"match", rule.MatchAsWritten()}, {"origin", Text(rule.origin)}});
    }
  };
  for (const merge::Rule* rule : policy.by_series) {
    if (rule->series) add(*rule, "");
  }
  merge::ForEachKey(
      [&](std::string_view key, merge::KeyScope /*scope*/, const auto& setting) {
        if (setting) add(*setting.rule, key);
      },
      policy);
  return described;
}

/// The user's rules that match the family's name, and give it no setting.
json::array DescribeIdleRules(const merge::RuleSet& rules, const std::string& name, const json::array& in_force) {
  json::array idle;
  for (const merge::Rule& rule : rules.own()) {
    const json::object cited{{"match", rule.MatchAsWritten()}, {"origin", Text(rule.origin)}};
    const auto is_from_it = [&](const json::value& setting) {
      return setting.at("match") == cited.at("match") && setting.at("origin") == cited.at("origin");
    };
    if (GlobMatches(rule.match, name) && std::ranges::none_of(in_force, is_from_it)) idle.push_back(cited);
  }
  return idle;
}

json::value DescribeWeights(const merge::ViewFamily& family, std::size_t row) {
  if (family.layout().type != Type::kGauge || family.across(row).method != merge::Across::Method::kWeighted)
    return nullptr;
  std::vector<merge::Share> shares;
  family.GatherShares(row, shares);
  const merge::Weights weights = merge::Weigh(family.across(row), family.layout().name, shares);
  json::array ranks;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const auto member = std::ranges::find(family.members(), shares[i].contributor, &Member::rank);
    ranks.push_back(json::object{
        {"rank", ToJson(member->rank->id)}, {"value", Sample(shares[i].value)}, {"weight", Sample(weights.values[i])}});
  }
  return json::object{{"metric", OptionalText(weights.metric)}, {"ranks", std::move(ranks)}};
}

const merge::ViewFamily* FindFamily(const merge::View& view, const TableLayout& model) {
  const auto found = std::ranges::find_if(view.families(), [&](const merge::ViewFamily* family) {
    return family->layout().name == model.name && family->layout().type == model.type;
  });
  return found != view.families().end() ? *found : nullptr;
}

/// The largest of the selected series, in order of rank. Null without a family.
json::value DescribeResults(const merge::ViewFamily* family, const Selection& selection, std::string_view rank_label,
                            bool combined) {
  if (family == nullptr) return nullptr;
  const TableLayout& table = family->layout();
  const std::span values = family->table().values;
  std::set<std::string> methods;
  const auto wants = [&](const Row& row, std::uint32_t offset) {
    if (IsAbsent(values[row.first + offset]) || !selection.Wants(table, row, offset, {}, combined ? rank_label : ""))
      return false;
    if (table.type == Type::kGauge) methods.insert(ToString(family->across(row.first)));
    return true;
  };
  LargestCells largest = FindLargest(family->table(), wants, selection.limit());
  std::ranges::stable_sort(largest.cells, {}, [&](const LargestCells::RowCell& cell) {
    return ParseIndex(cell.row->labels.Find(rank_label).value_or(""));
  });
  json::array series;
  for (const LargestCells::RowCell& cell : largest.cells) {
    series.push_back(json::object{{"series", exposition::SeriesName(table, *cell.row, cell.offset)},
                                  {"value", Sample(values[cell.place()])},
                                  {"weights", combined ? DescribeWeights(*family, cell.row->first) : nullptr}});
  }
  if (methods.empty()) methods.insert(ToString(family->across()));
  return json::object{{"method", OptionalText(combined ? Join({methods.begin(), methods.end()}, "; ") : "")},
                      {"series", std::move(series)},
                      {"series_omitted", largest.omitted}};
}

/// By the serial of a rank's plan, and a family's place in it.
using Traces = std::map<std::pair<std::uint64_t, std::ptrdiff_t>, json::object>;

Traces::key_type KeyOf(const merge::MergedRank& rank, const merge::RankFamily& family) {
  return {rank.plan->serial, &family - rank.plan->families.data()};
}

json::object DescribeFamily(const std::vector<Member>& members, Traces& traces, const service::Reading& reading) {
  const merge::MergedRank* launcher = merge::FindLauncher(reading.ranks);
  json::array ranks;
  for (const auto& [rank, family] : members) {
    json::object trace = std::move(traces.at(KeyOf(*rank, *family)));
    trace["state"] = reading.RosterOf(rank->id)->is_served() ? "up" : "down";
    trace["launcher"] = rank == launcher;
    if (!trace.at("series").as_array().empty() || family->policy.dropped() || family->overflow)
      ranks.push_back(std::move(trace));
  }
  const merge::RankFamily& family = *merge::Leading(members).family;
  const json::array rules = DescribeRules(family.policy);
  return {{"name", family.name()},
          {"type", ToString(family.type())},
          {"help", family.layout->help},
          {"dropped", family.policy.dropped()},
          {"rules", rules},
          {"idle_rules", DescribeIdleRules(reading.config->rules, family.name(), rules)},
          {"ranks", std::move(ranks)}};
}

/// Has the rank's merger trace the selected families, while the snapshot that it merged is still at hand.
void TraceRank(const service::RankInHand& seen, const Query& query, std::size_t limit, Traces& traces) {
  Labels own = seen.snapshot.rank_labels;
  if (seen.id && (own.empty() || seen.config.names_rank_label))
    own = own.With({{seen.config.rank_label, std::to_string(*seen.id)}});
  const Labels added = seen.config.labels.With(own);
  for (const merge::RankFamily& family : seen.rank.plan->families) {
    const auto selection = Selection::Of(query, *family.layout, limit);
    if (!selection) continue;
    const auto wants = [&](const Row& row, std::uint32_t offset) {
      return selection->Wants(*family.layout, row, offset, added);
    };
    traces[KeyOf(seen.rank, family)] =
        DescribeTrace(seen.merger.Explain(seen.snapshot, family, wants, limit), seen.rank, family, seen.snapshot);
  }
}

}  // namespace

Result<json::value> Explanation(service::Service& service, service::Views& views, const Query& query,
                                std::size_t limit) {
  Traces traces;
  const findings::Diagnosis diagnosis = findings::Diagnose(
      service, views, {}, [&](const service::RankInHand& seen) { TraceRank(seen, query, limit, traces); });
  const service::Reading& reading = diagnosis.reading;
  if (!reading.status()) return reading.status().error();
  const auto merged = [&](merge::Selector::Kind kind) -> const merge::View& {
    views.Merge(reading, {kind});
    return views.Plan(reading, {kind});
  };

  std::map<std::pair<std::string_view, Type>, std::vector<Member>> matching;
  for (const merge::MergedRank& rank : reading.ranks) {
    for (const merge::RankFamily& family : rank.plan->families) {
      if (traces.contains(KeyOf(rank, family)))
        matching[{family.metric_name(), family.type()}].push_back({&rank, &family});
    }
  }
  const std::string rank_label = reading.rank_label();
  json::array families;
  std::set<std::string> names = {query.name(), query.name() + "_total"};
  for (const auto& [id, members] : matching) {
    const TableLayout& table = *members.front().family->layout;
    const Selection selection = Selection::Of(query, table, limit).value();
    json::object family = DescribeFamily(members, traces, reading);
    const merge::ViewFamily* apart = FindFamily(merged(merge::Selector::Kind::kRanks), table);
    const merge::ViewFamily* combined = FindFamily(merged(merge::Selector::Kind::kCombined), table);
    family["views"] = json::object{{"ranks", DescribeResults(apart, selection, rank_label, false)},
                                   {"combined", DescribeResults(combined, selection, rank_label, true)}};
    DescribeMatchers(query, {apart, combined, rank_label, !family.at("ranks").as_array().empty()}, family);
    families.push_back(std::move(family));
    names.insert(table.name);
  }
  json::array related;
  for (const findings::Finding& finding : diagnosis.findings) {
    if ((finding.kind().bears_on_every_metric || names.contains(finding.metric)) && related.size() < 20)
      related.push_back(ToJson(finding));
  }
  if (const Status matched = query.status(); !matched) return matched.error();
  const auto suggestions =
      matching.empty() ? merge::SuggestFamilies(query.name(), reading.ranks) : std::vector<std::string>();
  return json::value(json::object{{"metric", query.name()},
                                  {"found", !matching.empty()},
                                  {"families", std::move(families)},
                                  {"suggestions", json::array(suggestions.begin(), suggestions.end())},
                                  {"findings", std::move(related)}});
}

}  // namespace multiproc::report
