#include "multiproc/report/status.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "multiproc/base/embedded.h"
#include "multiproc/base/text.h"

namespace multiproc::report {
namespace {

using liveness::State;

json::object DescribeTally(const store::Tally& tally) {
  return {{"alive", tally[State::kAlive]}, {"dead", tally[State::kDead]}, {"unknown", tally[State::kUnknown]}};
}

std::map<const merge::RankMerge*, std::size_t> SeriesByRank(const merge::View& view) {
  std::map<const merge::RankMerge*, std::size_t> series;
  for (const merge::ViewFamily* family : view.families()) {
    for (const merge::Member& member : family->members()) series[member.rank] += member.family->table.values.size();
  }
  return series;
}

json::object DescribeRank(const findings::RankStanding& standing, std::size_t series, const config::Config& config) {
  const merge::RankMerge* rank = standing.merge;
  json::array engines;
  if (rank != nullptr) std::ranges::transform(rank->election().engines, std::back_inserter(engines), Text);
  const auto listen = standing.rank ? config.rank_listen.find(*standing.rank) : config.rank_listen.end();
  return {{"rank", ToJson(standing.rank)},
          {"state", ToString(standing.state)},
          {"directory", OptionalText(rank != nullptr ? rank->directory().folder().path : "")},
          {"route", RankRoute(standing.rank)},
          {"listen", OptionalText(listen != config.rank_listen.end() ? ToString(listen->second) : "")},
          {"writers", DescribeTally(rank != nullptr ? rank->directory().writer_tally() : store::Tally())},
          {"shards", DescribeTally(rank != nullptr ? rank->directory().shard_tally() : store::Tally())},
          {"engines", std::move(engines)},
          {"series", series}};
}

json::array LargestFamilies(const merge::View& view) {
  std::vector<const merge::Table*> largest = view.tables();
  std::ranges::stable_sort(largest, std::greater(), [](const merge::Table* table) { return table->values.size(); });
  largest.resize(std::min<std::size_t>(largest.size(), 10));
  json::array families;
  for (const merge::Table* table : largest) {
    families.push_back(json::object{{"name", table->name},
                                    {"type", ToString(table->type)},
                                    {"help", table->help},
                                    {"series", table->values.size()}});
  }
  return families;
}

/// The configured one, else the one that the ranks were found in.
std::string_view RankDirInUse(const store::Store& store) {
  if (const auto& configured = store.options().layout.rank_dir) return *configured;
  const bool siblings = std::ranges::any_of(store.directories(), [](const store::Directory* directory) {
    return directory->rank() &&
           directory->folder().path.ends_with(watch::RankPath(watch::kSiblingRanks, "", *directory->rank()));
  });
  return siblings ? watch::kSiblingRanks : watch::kNestedRanks;
}

json::object DescribeLayout(const config::Config& config, const store::Store& store) {
  json::array expected;
  for (const auto& [rank, directory] : config.layout.expected) expected.emplace_back(rank);
  json::object labels;
  for (const Label& label : config.labels) labels[label.name] = label.value;
  return {{"rank_dir", Text(RankDirInUse(store))},
          {"label", config.rank_label},
          {"expected_ranks", std::move(expected)},
          {"labels", std::move(labels)},
          {"view", config.view == config::View::kRanks ? "ranks" : "combined"},
          {"liveness", config.probe_liveness ? "auto" : "none"},
          {"profile", Text(config.profile)},
          {"compaction", config.compaction.enabled}};
}

}  // namespace

std::string RankRoute(watch::Rank rank) { return rank ? fmt::format("/metrics/rank/{}", *rank) : "/metrics/root"; }

json::object DescribeSettings(const rules::Rule& rule) {
  json::object settings;
  if (rule.within_rank) settings["within_rank"] = ToString(*rule.within_rank);
  if (rule.across_ranks) settings["across_ranks"] = ToString(*rule.across_ranks);
  if (rule.max_age) settings["max_age"] = fmt::format("{:g}s", Seconds(*rule.max_age));
  if (rule.drop_labels) settings["drop_labels"] = Join(*rule.drop_labels, ", ");
  if (rule.drop) settings["drop"] = *rule.drop ? "true" : "false";
  return settings;
}

json::value StatusReport(service::Service& service, const findings::Survey& survey, std::size_t findings_per_code) {
  const config::Config& config = service.config();
  const merge::View nothing;
  const merge::View& view = service.status() ? service.merger().Plan({}) : nothing;

  json::array ranks;
  auto series = SeriesByRank(view);
  for (const auto& standing : survey.ranks) ranks.push_back(DescribeRank(standing, series[standing.merge], config));

  json::array listed;
  json::object counts;
  for (const findings::Finding& finding : survey.findings) {
    json::value& count = counts.emplace(finding.kind().name, std::uint64_t{0}).first->value();
    if (++count.as_uint64() <= findings_per_code) listed.push_back(ToJson(finding));
  }

  json::array rules;
  for (const rules::Rule& rule : config.rules.rules) {
    rules.push_back(
        json::object{{"match", rule.match}, {"origin", Text(rule.origin)}, {"settings", DescribeSettings(rule)}});
  }
  return json::object{
      {"version", Version()},
      {"root", json::object{{"configured", Text(config.layout.RootsText())},
                            {"path", OptionalText(service.store().root().path)},
                            {"error", OptionalText(service.status() ? "" : service.status().error().message)}}},
      {"writers", DescribeTally(survey.writers)},
      {"shards", DescribeTally(survey.shards)},
      {"shard_bytes", survey.shard_bytes},
      {"series", survey.series},
      {"ranks", std::move(ranks)},
      {"findings", std::move(listed)},
      {"finding_counts", std::move(counts)},
      {"largest_families", LargestFamilies(view)},
      {"layout", DescribeLayout(config, service.store())},
      {"rules", std::move(rules)}};
}

}  // namespace multiproc::report
