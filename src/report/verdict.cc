#include "multiproc/report/verdict.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/exposition/format.h"

namespace multiproc::report {
namespace {

/// The server adds in another order than we do, and does not carry its rounding error.
bool IsBetween(double value, double least, double most) {
  constexpr double kRounding = 1e-12;
  const double slack = std::isfinite(value) ? std::abs(value) * kRounding : 0;
  return value + slack >= least && value - slack <= most;
}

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

std::string SeriesKey(const std::string& name, const Labels& labels) {
  std::vector<std::string> pairs;
  for (const Label label : IdentityOf(labels)) {
    const auto bound =
        label.name == "le" && name.ends_with("_bucket") ? exposition::ParseValue(label.value) : std::nullopt;
    pairs.push_back(std::string(label.name) + '=' + Quoted(bound ? exposition::FormatBound(*bound) : label.value));
  }
  return Underscored(name, NameKind::kMetric) + (pairs.empty() ? "" : '{' + Join(pairs, ",") + '}');
}

std::vector<SeriesLog::SeenSeries*> SeriesLog::Index(const TableLayout& table) {
  std::vector<SeenSeries*> cells;
  cells.reserve(table.cells);
  for (const Row& row : table.rows) {
    const auto is_variant = [this](Label label) { return std::ranges::count(variant_labels_, label.name) > 0; };
    const Labels variant = row.labels.Without(std::not_fn(is_variant));
    const Labels common = row.labels.Without(is_variant);
    for (std::uint32_t offset = 0; offset < table.CellCount(row); ++offset) {
      const Part part = table.PartAt(row, offset);
      Labels labels = common;
      if (part == Part::kBucket) labels = labels.With({{"le", exposition::FormatBound(row.bounds[offset])}});
      auto& variants = series_[SeriesKey(table.name + std::string(Suffix(part)), labels)];
      cells.push_back(
          &variants.try_emplace(variant, SeenSeries{.family = table.name, .type = table.type}).first->second);
    }
  }
  return cells;
}

void SeriesLog::Look(Tables tables) {
  ++looks_;
  auto previous = std::exchange(cells_, {});
  for (const Table& table : tables) {
    cells_.insert(previous.extract(table.layout->serial));
    std::vector<SeenSeries*>& cells = cells_[table.layout->serial];
    if (cells.empty()) cells = Index(*table.layout);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const double value = table.values[i];
      if (IsAbsent(value)) continue;
      SeenSeries& series = *cells[i];
      series.least = std::fmin(series.least, value);
      series.most = std::fmax(series.most, value);
      series.was_nan = series.was_nan || std::isnan(value);
      series.latest = value;
      series.latest_look = looks_;
      ++series.looks;
    }
  }
}

bool SeriesLog::Allows(const std::string& key, SampleValue value) const {
  const auto found = series_.find(key);
  if (found == series_.end()) return !value;
  return std::ranges::any_of(found->second | std::views::values, [&](const SeenSeries& series) {
    if (!value) return series.looks < looks_;
    return std::isnan(*value) ? series.was_nan : IsBetween(*value, series.least, series.most);
  });
}

bool SeriesLog::HasMoved(const SeenSeries& series) const {
  return series.least < series.most || (series.was_nan && series.least == series.most) ||
         (series.looks > 0 && series.looks < looks_);
}

bool SeriesLog::HasMoved(const std::string& key) const {
  const SeenSeries* series = Find(key);
  return series != nullptr && HasMoved(*series);
}

bool SeriesLog::HasAnyMoved() const {
  return std::ranges::any_of(series_, [this](const auto& entry) { return HasMoved(entry.second.begin()->second); });
}

const SeriesLog::SeenSeries* SeriesLog::Find(const std::string& key) const {
  const auto found = series_.find(key);
  return found == series_.end() || found->second.begin()->second.looks == 0 ? nullptr : &found->second.begin()->second;
}

SampleValue SeriesLog::Latest(const std::string& key) const {
  const SeenSeries* series = Find(key);
  return series != nullptr && series->latest_look == looks_ ? SampleValue(series->latest) : std::nullopt;
}

std::vector<std::string> SeriesLog::Keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, variants] : series_) {
    if (variants.begin()->second.latest_look == looks_) keys.push_back(key);
  }
  return keys;
}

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
