#include "multiproc/report/series_log.h"

#include <algorithm>
#include <ranges>

#include "multiproc/base/text.h"
#include "multiproc/exposition/number.h"

namespace multiproc::report {
namespace {

/// The server adds in another order than we do, and does not carry its rounding error.
bool IsBetween(double value, double least, double most) {
  constexpr double kRounding = 1e-12;
  const double slack = std::isfinite(value) ? std::abs(value) * kRounding : 0;
  return value + slack >= least && value - slack <= most;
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

}  // namespace multiproc::report
