#include "multiproc/report/explain.h"

#include <algorithm>
#include <map>
#include <set>

#include "multiproc/base/text.h"
#include "multiproc/exposition/lines.h"
#include "multiproc/report/status.h"
#include "rank_trace.h"

namespace multiproc::report {
namespace {

using merge::Member;

json::array DescribeRules(const rules::Policy& policy) {
  json::array described;
  const auto add = [&](std::string_view key, const rules::Rule* rule) {
    if (rule == nullptr) return;
    described.push_back(json::object{{"key", key},
                                     {"value", DescribeSettings(*rule).at(key)},
                                     {"match", rule->match},
                                     {"origin", Text(rule->origin)}});
  };
  add("drop", policy.drop.rule);
  add("drop_labels", policy.drop_labels.rule);
  add("within_rank", policy.within_rank.rule);
  add("across_ranks", policy.across_ranks.rule);
  add("max_age", policy.max_age.rule);
  return described;
}

json::value DescribeWeights(const merge::ViewFamily& family, std::size_t row) {
  if (family.across().method != rules::Across::Method::kWeighted) return nullptr;
  std::vector<merge::Share> shares;
  family.GatherShares(row, shares);
  const merge::Weights weights = merge::Weigh(family.across(), family.table().name, shares);
  json::array ranks;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    const auto member = std::ranges::find(family.members(), shares[i].party, &Member::rank);
    ranks.push_back(json::object{{"rank", ToJson(member->rank->directory().rank())},
                                 {"value", Sample(shares[i].value)},
                                 {"weight", Sample(weights.values[i])}});
  }
  return json::object{{"metric", OptionalText(weights.metric)}, {"ranks", std::move(ranks)}};
}

/// Null if the view does not have the family.
json::value DescribeResults(const merge::View& view, const merge::Table& model, const Selection& selection,
                            std::string_view merged_label) {
  const auto found = std::ranges::find_if(view.families(), [&](const merge::ViewFamily* family) {
    return family->table().name == model.name && family->table().type == model.type;
  });
  if (found == view.families().end()) return nullptr;
  const merge::Table& table = (*found)->table();
  const bool combined = !merged_label.empty();
  json::array series;
  std::size_t omitted = 0;
  for (const merge::Row& row : table.rows) {
    for (std::uint32_t offset = 0; offset < table.CellCount(row); ++offset) {
      const double value = table.values[row.first + offset];
      if (merge::IsAbsent(value) || !selection.Wants(table, row, offset, {}, merged_label)) continue;
      if (series.size() == selection.limit()) {
        ++omitted;
        continue;
      }
      series.push_back(json::object{{"series", exposition::SeriesName(table, row, offset)},
                                    {"value", Sample(value)},
                                    {"weights", combined ? DescribeWeights(**found, row.first) : nullptr}});
    }
  }
  return json::object{{"method", OptionalText(combined ? ToString((*found)->across()) : "")},
                      {"series", std::move(series)},
                      {"series_omitted", omitted}};
}

json::array Suggest(const std::string& wanted, const merge::Merger& merger) {
  constexpr std::size_t kLongestCompared = 200;
  const std::string needle = Lowercase(wanted.substr(0, kLongestCompared));
  std::set<std::pair<std::size_t, std::string>> near;
  for (const merge::RankMerge* rank : merger.ranks()) {
    for (const auto& [id, family] : rank->families()) {
      const std::string name = Lowercase(id.first.substr(0, kLongestCompared));
      // People leave out the first words and the `_total`.
      const std::string exposed = shard::ExposedName(name, id.second);
      std::size_t distance = SIZE_MAX;
      for (const std::string_view whole : {std::string_view(name), std::string_view(exposed)}) {
        for (std::size_t word = 0; word < whole.size();
             word = std::min(whole.find_first_of(":_", word), whole.size()) + 1)
          distance = std::min(distance, EditDistance(needle, whole.substr(word)));
      }
      if (distance <= std::max<std::size_t>(2, needle.size() / 5) || exposed.find(needle) != std::string::npos)
        near.emplace(distance, family.table.name);
    }
  }
  json::array names;
  for (const auto& [distance, name] : near) {
    if (names.size() < 5) names.emplace_back(name);
  }
  return names;
}

json::object DescribeFamily(const std::vector<Member>& members, const Selection& selection, service::Service& service) {
  const config::Config& config = service.config();
  json::array ranks;
  for (const Member& member : members) {
    Labels added = config.labels;
    if (const watch::Rank rank = member.rank->directory().rank())
      added.push_back({config.rank_label, std::to_string(*rank)});
    json::object trace = TraceRank(member, selection, added);
    trace["launcher"] = member.rank == merge::FindLauncher(service.merger().ranks());
    if (!trace.at("series").as_array().empty() || member.family->policy.dropped() || member.family->clipped)
      ranks.push_back(std::move(trace));
  }
  const merge::RankFamily& family = *merge::Leading(members).family;
  return {{"name", family.table.name},          {"type", ToString(family.table.type)},   {"help", family.table.help},
          {"dropped", family.policy.dropped()}, {"rules", DescribeRules(family.policy)}, {"ranks", std::move(ranks)}};
}

}  // namespace

json::value Explanation(service::Service& service, const Query& query, std::size_t limit) {
  const merge::View& ranks_view = service.Merge({merge::Selector::Kind::kRanks});
  const merge::View& combined_view = service.Merge({merge::Selector::Kind::kCombined});
  const findings::Survey survey = service.Survey();

  std::map<store::Catalog::MetricId, std::vector<Member>> matching;
  for (const merge::RankMerge* rank : service.merger().ranks()) {
    for (const auto& [id, family] : rank->families()) {
      if (Selection::Of(query, family.table, limit)) matching[id].push_back({rank, &family});
    }
  }
  json::array families;
  std::set<std::string> names = {query.name(), query.name() + "_total"};
  for (const auto& [id, members] : matching) {
    const merge::Table& table = members.front().family->table;
    const auto selection = Selection::Of(query, table, limit);
    if (!selection) continue;
    json::object family = DescribeFamily(members, *selection, service);
    family["views"] =
        json::object{{"ranks", DescribeResults(ranks_view, table, *selection, "")},
                     {"combined", DescribeResults(combined_view, table, *selection, service.config().rank_label)}};
    families.push_back(std::move(family));
    names.insert(table.name);
  }
  json::array related;
  for (const findings::Finding& finding : survey.findings) {
    const bool about_a_rank =
        finding.code <= findings::Code::kRankDown || finding.code == findings::Code::kLivenessUnknown;
    if ((about_a_rank || names.contains(finding.metric)) && related.size() < 20) related.push_back(ToJson(finding));
  }
  return json::object{{"metric", query.name()},
                      {"found", !matching.empty()},
                      {"families", std::move(families)},
                      {"suggestions", matching.empty() ? Suggest(query.name(), service.merger()) : json::array()},
                      {"findings", std::move(related)}};
}

}  // namespace multiproc::report
