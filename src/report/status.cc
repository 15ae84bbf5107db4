#include <algorithm>
#include <map>

#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include "computed.h"
#include "multiproc/base/file.h"
#include "multiproc/base/table.h"
#include "multiproc/base/text.h"
#include "multiproc/exposition/format.h"
#include "multiproc/report/reports.h"

namespace multiproc::report {
namespace {

json::object DescribeTally(const Tally& tally) {
  return {{"alive", tally[Liveness::kAlive]}, {"dead", tally[Liveness::kDead]}, {"unknown", tally[Liveness::kUnknown]}};
}

std::map<RankId, std::size_t> SeriesByRank(const merge::View& view) {
  std::map<RankId, std::size_t> series;
  for (const merge::ViewFamily* family : view.families()) {
    for (const merge::Member& member : family->members())
      series[member.rank->id] += member.rank->CountServed(*member.family);
  }
  return series;
}

json::object DescribeSignals(const health::Signals& signals) {
  json::object described;
  for (const auto& [name, signal] : signals) described[name] = OptionalNumber(signal.value);
  return described;
}

json::object DescribeRank(RankId rank, const service::Reading& reading, std::size_t series) {
  const health::RankHealth& health = reading.health.at(rank);
  const roster::Roster& roster = *health.roster;
  const merge::MergedRank* merged = reading.Find(rank);
  json::array engines;
  std::ranges::transform(roster.engines.ids, std::back_inserter(engines), Text);
  json::array processes;
  for (const host::Identity& process : roster.processes) processes.emplace_back(process.pid);
  const auto& ports = reading.config->rank_listen;
  json::object described = DescribeHealth(rank, health);
  described.insert({{"state", ToString(roster.state)},
                    {"directory", OptionalText(merged != nullptr ? merged->origin : "")},
                    {"route", RankRoute(rank)},
                    {"listen", OptionalText(rank && ports.contains(*rank) ? ToString(ports.at(*rank)) : "")},
                    {"writers", DescribeTally(roster.writers)},
                    {"shards", DescribeTally(roster.shards)},
                    {"engines", std::move(engines)},
                    {"processes", std::move(processes)},
                    {"series", series}});
  return described;
}

json::object DescribeTable(const TableLayout& table, const json::value& series) {
  return {{"name", table.name}, {"type", ToString(table.type)}, {"help", table.help}, {"series", series}};
}

json::array LargestFamilies(const merge::View& view) {
  std::vector<std::pair<std::size_t, const TableLayout*>> largest;
  for (const merge::ViewFamily* family : view.families()) {
    if (const std::size_t served = family->CountServed(); served > 0) largest.emplace_back(served, &family->layout());
  }
  std::ranges::stable_sort(largest, std::greater(), [](const auto& family) { return family.first; });
  largest.resize(std::min<std::size_t>(largest.size(), 10));
  json::array families;
  for (const auto& [served, table] : largest) families.push_back(DescribeTable(*table, served));
  return families;
}

/// The configured one, else the one that the ranks were found in.
std::string_view RankDirInUse(const service::Reading& reading) {
  if (const auto& configured = reading.config->layout.rank_dir) return *configured;
  const bool siblings = std::ranges::any_of(reading.refreshed.served, [](const locate::DirectoryInfo* directory) {
    return directory->rank && directory->path.ends_with(locate::RankPath(locate::kSiblingRanks, "", *directory->rank));
  });
  return siblings ? locate::kSiblingRanks : locate::kNestedRanks;
}

json::object DescribeLayout(const service::Reading& reading) {
  const config::Config& config = *reading.config;
  json::array expected;
  for (const auto& [rank, directory] : config.layout.expected) expected.emplace_back(rank);
  json::array views;
  for (const auto& [name, view] : config.views) {
    if (!view.metrics.empty()) views.emplace_back(name);
  }
  json::object labels;
  for (const Label& label : config.labels) labels[label.name] = label.value;
  return {{"rank_dir", Text(RankDirInUse(reading))},
          {"label", reading.rank_label()},
          {"ranks_from_label", OptionalText(reading.refreshed.ranks_from_label ? config.ranks_from_label : "")},
          {"expected_ranks", std::move(expected)},
          {"expected_engines", config.layout.engines > 0 ? json::value(config.layout.engines) : json::value()},
          {"labels", std::move(labels)},
          {"view", config.view == config::DefaultView::kRanks ? "ranks" : "combined"},
          {"liveness", config.probe_liveness ? "auto" : "none"},
          {"profile", Text(config.profile)},
          {"profile_is_picked", config.profile_is_picked},
          {"named_views", std::move(views)},
          {"compaction", config.compaction.enabled}};
}

json::array DescribeDifferences(const Comparison& comparison, Agreement cause) {
  const auto describe = [](SampleValue value) { return Sample(value.value_or(kAbsent)); };
  json::array differences;
  for (const ComparedSeries& series : comparison.series) {
    if (series.verdict.outcome != cause) continue;
    differences.push_back(json::object{{"series", Text(series.key)},
                                       {"server", describe(series.theirs)},
                                       {"exporter", describe(series.ours)},
                                       {"reason", Text(series.verdict.reason)}});
  }
  return differences;
}

}  // namespace

json::value Text(std::string_view text) { return json::string(ValidUtf8(text)); }

json::value OptionalText(std::string_view text) { return text.empty() ? json::value() : Text(text); }

json::value Sample(double value) { return IsAbsent(value) ? json::value() : Text(exposition::FormatValue(value)); }

json::value ToJson(RankId rank) { return rank ? json::value(*rank) : json::value(); }

json::array ToJson(const std::set<RankId>& ranks) {
  json::array list;
  for (const RankId rank : ranks) list.push_back(ToJson(rank));
  return list;
}

std::string TextIn(const json::value& value) { return value.is_null() ? "" : std::string(value.as_string()); }

RankId RankIn(const json::value& value) { return value.is_null() ? RankId() : value.to_number<int>(); }

json::value OptionalNumber(std::optional<double> number) { return number ? json::value(*number) : json::value(); }

json::object DescribeHealth(RankId rank, const health::RankHealth& health) {
  const health::Verdict& verdict = health.verdict;
  return {{"rank", ToJson(rank)},
          {"health", ToString(verdict.health)},
          {"health_reason", Text(verdict.reason)},
          {"health_note", OptionalText(ToString(verdict.nuance))},
          {"ready", verdict.is_ready()},
          {"tone", ToneOf(verdict)},
          {"health_since", health.since},
          {"last_progress", OptionalNumber(health.last_progress)},
          {"stopped", verdict.stopped ? json::value(WallSecondsAt(verdict.stopped->latest)) : json::value()},
          {"signals", DescribeSignals(health.signals())}};
}

json::value ToJson(const findings::Finding& finding) {
  return json::object{{"code", finding.kind().name},
                      {"severity", finding.is_error() ? "error" : "warning"},
                      {"subject", Text(finding.subject)},
                      {"seen", Text(finding.seen)},
                      {"effect", finding.kind().effect},
                      {"remedy", Text(finding.remedy())},
                      {"metric", OptionalText(finding.metric)},
                      {"rank", ToJson(finding.rank)}};
}

std::string Serialize(const json::value& value) { return Printable(json::serialize(value)) + '\n'; }

json::value FamilyList(service::Service& service, const service::Reading& reading, service::Views& views,
                       const OwnTables& own) {
  std::map<std::pair<std::string, Type>, json::object> by_name;
  const auto add = [&](const TableLayout& table, const json::value& series) {
    const auto [place, is_new] = by_name.try_emplace({table.name, table.type});
    if (is_new) place->second = DescribeTable(table, series);
  };
  for (const merge::ViewFamily* family : views.Plan(reading, {}).families())
    add(family->layout(), family->CountServed());
  for (const merge::MergedRank& rank : reading.ranks) {
    for (const merge::RankFamily& family : rank.plan->families) add(*family.layout, nullptr);
  }
  ForEachComputed(service, views, own,
                  [&](const ComputedFamily& family) { add(*family.table.layout, family.table.values.size()); });
  json::array families;
  families.reserve(by_name.size());
  for (auto& [name, family] : by_name) families.push_back(std::move(family));
  json::object list;
  list["families"] = std::move(families);
  return list;
}

std::string RankRoute(RankId rank) { return rank ? fmt::format("/metrics/rank/{}", *rank) : "/metrics/root"; }

json::object StatusReport(const findings::Diagnosis& diagnosis, service::Views& views, std::size_t findings_per_code,
                          const store::Scope& findings_of) {
  const service::Reading& reading = diagnosis.reading;
  const service::ShardCounts counted = reading.ServedCounts();
  const config::Config& config = *reading.config;
  const merge::View nothing;
  const merge::View& view = reading.status() ? views.Plan(reading, {}) : nothing;

  json::array ranks;
  auto series = SeriesByRank(view);
  for (const auto& [rank, health] : reading.health) ranks.push_back(DescribeRank(rank, reading, series[rank]));

  json::array listed;
  json::object counts;
  std::map<findings::Code, std::size_t> shown;
  for (const findings::Finding& finding : diagnosis.findings) {
    ++counts.emplace(finding.kind().name, std::uint64_t{0}).first->value().as_uint64();
    if ((!findings_of || finding.Concerns(*findings_of)) && ++shown[finding.code] <= findings_per_code)
      listed.push_back(ToJson(finding));
  }

  json::array rules;
  for (const merge::Rule& rule : config.rules.rules) {
    json::object settings;
    for (const auto& [key, value] : rule.Settings()) settings[key] = value;
    rules.push_back(json::object{
        {"match", rule.MatchAsWritten()}, {"origin", Text(rule.origin)}, {"settings", std::move(settings)}});
  }
  return json::object{
      {"version", Version()},
      {"time", WallSeconds()},
      {"headline", Headline(diagnosis)},
      {"root", json::object{{"configured", Text(config.layout.RootsText())},
                            {"path", OptionalText(reading.refreshed.overview->root)},
                            {"error", OptionalText(reading.status() ? "" : reading.status().error().message)}}},
      {"writers", DescribeTally(counted.writers)},
      {"shards", DescribeTally(counted.shards)},
      {"shard_bytes", counted.bytes},
      {"series", diagnosis.series},
      {"ranks", std::move(ranks)},
      {"findings", std::move(listed)},
      {"finding_counts", std::move(counts)},
      {"largest_families", LargestFamilies(view)},
      {"layout", DescribeLayout(reading)},
      {"rules", std::move(rules)}};
}

json::value ComparisonReport(const Comparison& comparison) {
  using Kind = merge::Selector::Kind;
  const Kind kind = comparison.selector.kind;
  json::array findings;
  for (const findings::Finding& finding : comparison.findings) findings.push_back(ToJson(finding));
  return json::object{
      {"source", Text(comparison.source)},
      {"live", comparison.live},
      {"root", Text(comparison.root)},
      {"view", kind == Kind::kSingle ? "rank" : (kind == Kind::kRanks ? "ranks" : "combined")},
      {"rank", ToJson(comparison.selector.rank)},
      {"series", comparison.series.size()},
      {"agreed", comparison.Count(Agreement::kAgreed)},
      {"moved", comparison.Count(Agreement::kMoved)},
      {"differences", json::object{{"dead_writer", DescribeDifferences(comparison, Agreement::kDeadWriter)},
                                   {"only_in_memory", DescribeDifferences(comparison, Agreement::kOnlyInMemory)},
                                   {"rule", DescribeDifferences(comparison, Agreement::kRule)},
                                   {"unexplained", DescribeDifferences(comparison, Agreement::kUnexplained)}}},
      {"findings", std::move(findings)}};
}

}  // namespace multiproc::report
