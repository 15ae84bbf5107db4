#include "multiproc/report/verdict.h"

#include <fmt/format.h>

#include "multiproc/base/text.h"

namespace multiproc::report {
namespace {

std::string Cite(const std::string& setting, const merge::Rule& rule) {
  return fmt::format("{} (rule \"{}\" at {})", setting, rule.MatchAsWritten(), rule.origin);
}

/// The rule that makes a family differ from Python's. Empty if none applies.
std::string CiteRule(const merge::Policy& policy) {
  if (policy.dropped()) return Cite("drop", *policy.drop.rule);
  if (policy.drop_labels) return Cite("drop_labels: " + Join(*policy.drop_labels, ", "), *policy.drop_labels.rule);
  if (policy.replicas) return Cite("replicas: " + Join(*policy.replicas, ", "), *policy.replicas.rule);
  if (policy.within_rank) return Cite("within_rank: " + ToString(*policy.within_rank), *policy.within_rank.rule);
  if (policy.max_age) return Cite("max_age", *policy.max_age.rule);
  if (policy.unset_is_zero) return Cite("unset_is_zero", *policy.unset_is_zero.rule);
  if (policy.across_ranks) return Cite("across_ranks: " + ToString(*policy.across_ranks), *policy.across_ranks.rule);
  const auto by_series =
      std::ranges::find_if(policy.by_series, [](const auto* rule) { return rule->series.has_value(); });
  return by_series != policy.by_series.end() ? Cite("a rule for some series", **by_series) : "";
}

const SeriesLog::SeenSeries* FindAnywhere(const Merges& merges, const std::string& key) {
  for (const SeriesLog* history : {&merges.ours, &merges.with_dead_writers, &merges.without_rules}) {
    if (const SeriesLog::SeenSeries* series = history->Find(key)) return series;
  }
  return nullptr;
}

Attribution JudgeUnheld(const Merges& merges, const std::string& key) {
  if (merges.sample_names.contains(key.substr(0, key.find('{'))))
    return {Agreement::kUnexplained, "the shards have the metric, but this series is not served"};
  if (!merges.read_whole) return {Agreement::kUnexplained, "it may be in a shard that cannot be read"};
  return {Agreement::kOnlyInMemory, "no shard has the metric"};
}

}  // namespace

Attribution Judge(const Merges& merges, const std::string& key, SampleValue theirs) {
  if (merges.ours.Allows(key, theirs)) return {merges.ours.HasMoved(key) ? Agreement::kMoved : Agreement::kAgreed};
  const SeriesLog::SeenSeries* series = FindAnywhere(merges, key);
  if (series == nullptr) return JudgeUnheld(merges, key);

  const bool is_gauge = series->type == Type::kGauge;
  if (is_gauge && merges.has_dead_writers && merges.with_dead_writers.Allows(key, theirs))
    return {Agreement::kDeadWriter, "the server still counts a writer that has ended"};
  const auto written = merges.written_as.find(series->family);
  const merge::Policy policy =
      merges.rules.For(series->family, series->type, written != merges.written_as.end() ? written->second : Mode());
  if (const std::string rule = CiteRule(policy); !rule.empty() && merges.without_rules.Allows(key, theirs))
    return {Agreement::kRule, rule};
  if (policy.by_engine() && theirs && merges.by_writer.Allows(key, theirs)) {
    return {Agreement::kRule, "the server gives one process's own value, and we give the engines', by " +
                                  Cite("within_rank: engine", *policy.within_rank.rule)};
  }
  if (!theirs) return {Agreement::kUnexplained, "the server does not have it"};
  return {Agreement::kUnexplained, "no way of merging the shards gives the server's value"};
}

bool MayHaveMovedSince(const SeriesLog& ours, bool busy, const std::string& key, SampleValue theirs) {
  const SeriesLog::SeenSeries* series = ours.Find(key);
  if (series == nullptr) return false;
  if (series->type == Type::kGauge) return ours.HasMoved(key);
  return busy && theirs.value_or(0) <= series->most;
}

}  // namespace multiproc::report
