#include <algorithm>
#include <map>
#include <set>

#include "computed.h"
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

/// The user's rules that match the family's name, and give it no setting. One with matchers may be for series that the
/// query leaves out.
json::array DescribeIdleRules(const merge::RuleSet& rules, const std::string& name, const json::array& in_force,
                              const Query& query) {
  json::array idle;
  for (const merge::Rule& rule : rules.own()) {
    if (rule.series && !query.matchers().empty()) continue;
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

bool HasRank(const merge::ViewFamily& family, RankId rank) {
  return std::ranges::any_of(family.members(), [&](const Member& member) { return member.rank->id == rank; });
}

bool IsIn(const merge::ViewFamily* view, RankId rank, const Labels& labels) {
  return view != nullptr && view->Takes(rank, labels);
}

/// The largest of the selected series of one of the `views`, in order of rank. Null if that lacks the family.
json::value DescribeResults(const FamilyInViews& views, bool combined, const Selection& selection) {
  const merge::ViewFamily* family = combined ? views.combined : views.ranks;
  if (family == nullptr) return nullptr;
  const TableLayout& table = family->layout();
  const merge::Policy& policy = merge::Leading(family->members()).family->policy;
  const std::span values = family->table().values;
  std::set<std::string> methods;
  const auto wants = [&](const Row& row, std::uint32_t offset) {
    // A line of the ranks view must find the combined value that it went into.
    const auto is_removed = [&](std::string_view label) {
      return combined && views.has_matches &&
             (label == views.rank_label || policy.For(row.labels).KeepsRanksApart(label));
    };
    if (IsAbsent(values[row.first + offset]) || !selection.Wants(table, row, offset, {}, std::ref(is_removed)))
      return false;
    if (table.type == Type::kGauge) methods.insert(ToString(family->across(row.first)));
    return true;
  };
  const auto rank_of = [&](const Row& row) {
    const RankId rank = ParseIndex(row.labels.Find(views.rank_label).value_or(""));
    return HasRank(*family, rank) ? rank : RankId();
  };
  LargestCells largest = FindLargest(family->table(), wants, selection.limit());
  std::ranges::stable_sort(largest.cells, {}, [&](const LargestCells::RowCell& cell) { return rank_of(*cell.row); });
  json::array series;
  for (const LargestCells::RowCell& cell : largest.cells) {
    const Row& row = *cell.row;
    series.push_back(json::object{{"series", exposition::SeriesName(table, row, cell.offset)},
                                  {"value", Sample(values[cell.place()])},
                                  {"in_combined", combined || IsIn(views.combined, rank_of(row), row.labels)},
                                  {"weights", combined ? DescribeWeights(*family, row.first) : nullptr}});
  }
  if (methods.empty()) methods.insert(ToString(family->across()));
  return json::object{{"method", OptionalText(combined ? Join({methods.begin(), methods.end()}, "; ") : "")},
                      {"series", std::move(series)},
                      {"series_omitted", largest.omitted}};
}

bool HaveSameSeries(const json::value& views) {
  const auto lines = [&](std::string_view name) {
    json::array all;
    if (views.at(name).is_null()) return all;
    for (const json::value& one : views.at(name).at("series").as_array())
      all.push_back(json::array{one.at("series"), one.at("value")});
    return all;
  };
  return lines("ranks") == lines("combined");
}

struct FamilyTrace {
  json::object rank;
  json::array rules;
  std::vector<Labels> labels;  ///< Of each of the rank's `series`.
};

/// By the serial of a rank's plan, and a family's place in it.
using Traces = std::map<std::pair<std::uint64_t, std::ptrdiff_t>, FamilyTrace>;

Traces::key_type KeyOf(const merge::MergedRank& rank, const merge::RankFamily& family) {
  return {rank.plan->serial, &family - rank.plan->families.data()};
}

json::object DescribeFamily(const std::vector<Member>& members, Traces& traces, const service::Reading& reading,
                            const merge::ViewFamily* combined, const Query& query) {
  const merge::MergedRank* launcher = merge::FindLauncher(reading.ranks);
  json::array ranks;
  json::array rules;
  for (const auto& [rank, family] : members) {
    auto& [trace, its_rules, labels] = traces.at(KeyOf(*rank, *family));
    for (const json::value& rule : its_rules) {
      if (std::ranges::count(rules, rule) == 0) rules.push_back(rule);
    }
    for (std::size_t i = 0; i < labels.size(); ++i)
      trace.at("series").at(i).as_object()["in_combined"] = IsIn(combined, rank->id, labels[i]);
    trace["state"] = reading.RosterOf(rank->id)->is_served() ? "up" : "down";
    trace["launcher"] = rank == launcher;
    if (!trace.at("series").as_array().empty() || family->policy.dropped() || family->overflow)
      ranks.push_back(std::move(trace));
  }
  const merge::RankFamily& family = *merge::Leading(members).family;
  return {{"name", family.name()},
          {"type", ToString(family.type())},
          {"help", family.layout->help},
          {"dropped", family.policy.dropped()},
          {"rules", rules},
          {"idle_rules", DescribeIdleRules(reading.config->rules, family.name(), rules, query)},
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
    const auto is_selected = [&](const Labels& stored) {
      return query.Matches(added.With(stored), [](std::string_view label) { return label == "le" || label == "pid"; });
    };
    merge::Trace trace = seen.merger.Explain(seen.snapshot, family, wants, limit);
    std::vector<Labels> labels;
    labels.reserve(trace.series.size());
    for (const merge::TracedSeries& one : trace.series) labels.push_back(one.row.labels);
    traces[KeyOf(seen.rank, family)] = {DescribeTrace(std::move(trace), seen.rank, family, seen.snapshot),
                                        DescribeRules(family.policy, family.MetricIn(seen.snapshot), is_selected),
                                        std::move(labels)};
  }
}

/// A mistyped sample keeps its suffix.
json::array Suggest(const Query& query, const service::Reading& reading, const std::set<std::string>& computed) {
  const Part part = SplitSuffix(query.name()).second;
  json::array names;
  for (const std::string& name : merge::SuggestFamilies(query.name(), reading.ranks, computed)) {
    const bool has_part = std::ranges::any_of(reading.ranks, [&](const merge::MergedRank& rank) {
      const merge::RankFamily* family = rank.plan->Find(name);
      return family != nullptr &&
             (part == Part::kBucket ? family->type() == Type::kHistogram : IsDistribution(family->type()));
    });
    names.push_back(Text(name + std::string(has_part ? Suffix(part) : "")));
  }
  return names;
}

/// Adds the selected series to the entry for their family and source.
void DescribeComputed(const ComputedFamily& family, const Selection& selection, json::array& described) {
  const TableLayout& table = *family.table.layout;
  const json::value name = Text(table.name);
  const json::value source = Text(family.source);
  const auto is_its = [&](const json::value& one) { return one.at("name") == name && one.at("source") == source; };
  if (std::ranges::none_of(described, is_its)) {
    described.push_back(json::object{{"name", name},
                                     {"type", ToString(table.type)},
                                     {"help", Text(table.help)},
                                     {"source", source},
                                     {"series", json::array()},
                                     {"series_omitted", std::uint64_t{0}}});
  }
  json::value& entry = *std::ranges::find_if(described, is_its);
  const auto wants = [&](const Row& row, std::uint32_t offset) { return selection.Wants(table, row, offset, {}); };
  const LargestCells largest = FindLargest(family.table, wants, selection.limit());
  entry.at("series_omitted").as_uint64() += largest.omitted;
  for (const LargestCells::RowCell& cell : largest.cells) {
    entry.at("series").as_array().push_back(
        json::object{{"series", exposition::SeriesName(table, *cell.row, cell.offset)},
                     {"value", Sample(family.table.values[cell.place()])},
                     {"route", Text(family.route)}});
  }
}

}  // namespace

Result<json::value> Explanation(service::Service& service, service::Views& views, const Query& query, std::size_t limit,
                                const OwnTables& own) {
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
  const bool has_ranks = !reading.ranks.empty() && reading.ranks.back().id;
  json::array families;
  std::set<std::string> names = {query.name(), ExposedName(query.name(), Type::kCounter)};
  for (const auto& [id, members] : matching) {
    const TableLayout& table = *members.front().family->layout;
    const Selection selection = Selection::Of(query, table, limit).value();
    FamilyInViews in_views{FindFamily(merged(merge::Selector::Kind::kRanks), table),
                           FindFamily(merged(merge::Selector::Kind::kCombined), table), rank_label};
    json::object family = DescribeFamily(members, traces, reading, in_views.combined, query);
    in_views.has_matches = !family.at("ranks").as_array().empty();
    family["views"] = json::object{{"ranks", DescribeResults(in_views, false, selection)},
                                   {"combined", DescribeResults(in_views, true, selection)}};
    family["has_one_view"] = !has_ranks && HaveSameSeries(family.at("views"));
    DescribeMatchers(query, in_views, family);
    families.push_back(std::move(family));
    names.insert(table.name);
  }
  json::array computed;
  std::set<std::string> computed_names;
  ForEachComputed(service, views, own, [&](const ComputedFamily& family) {
    const TableLayout& table = *family.table.layout;
    computed_names.insert(table.name);
    const auto selection = Selection::Of(query, table, limit);
    if (selection && (matching.empty() || !family.yields_to_shards)) DescribeComputed(family, *selection, computed);
  });
  json::array related;
  for (const findings::Finding& finding : diagnosis.findings) {
    if ((finding.kind().bears_on_every_metric || names.contains(finding.metric)) && related.size() < 20)
      related.push_back(ToJson(finding));
  }
  if (const Status matched = query.status(); !matched) return matched.error();
  const bool found = !families.empty() || !computed.empty();
  return json::value(json::object{{"metric", query.name()},
                                  {"matchers", Text(query.MatchersText())},
                                  {"found", found},
                                  {"has_ranks", has_ranks},
                                  {"families", std::move(families)},
                                  {"computed", std::move(computed)},
                                  {"suggestions", found ? json::array() : Suggest(query, reading, computed_names)},
                                  {"findings", std::move(related)}});
}

}  // namespace multiproc::report
