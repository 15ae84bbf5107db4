#include "explanation_parts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/exposition/encoder.h"
#include "multiproc/exposition/format.h"

namespace multiproc::report {
namespace {

using merge::TracedInput;
using LabelValues = std::map<std::string, std::vector<std::string>, std::less<>>;

json::object DescribeRun(std::span<const TracedInput> run, const roster::Engines& engines, Fold fold) {
  const TracedInput& first = run.front();
  const snapshot::Shard& shard = *first.shard;
  merge::Folding folded(fold);
  for (const TracedInput& input : run) folded.Add(input.value, input.timestamp);
  const bool single = run.size() == 1;
  return {{"shards", run.size()},
          {"file", single ? Text(shard.file_name) : nullptr},
          {"writer", single ? Text(shard.name.id) : nullptr},
          {"engine", !shard.dead() && engines.places.contains(shard.name.id)},
          {"liveness", ToString(shard.liveness)},
          {"evidence", Describe(shard.evidence)},
          {"value", Sample(folded.value())},
          {"timestamp", std::isnormal(folded.timestamp()) ? json::value(folded.timestamp()) : nullptr},
          {"counted", first.role == merge::Role::kCounted},
          {"reason", OptionalText(Describe(first.role))}};
}

/// Long runs of writers that are dead, or very many that cannot be told from dead, make one row.
json::array DescribeInputs(std::vector<TracedInput>& inputs, const roster::Engines& engines, Fold fold) {
  const auto kind = [](const TracedInput& input) {
    return std::tuple(input.shard->liveness, input.role, input.shard->evidence);
  };
  std::ranges::sort(inputs, {}, [&](const TracedInput& input) {
    return std::tuple(kind(input), std::string_view(input.shard->file_name));
  });
  json::array rows;
  for (auto start = inputs.begin(); start != inputs.end();) {
    const auto end =
        std::find_if(start, inputs.end(), [&](const TracedInput& input) { return kind(input) != kind(*start); });
    const std::ptrdiff_t longest_listed = start->shard->dead() ? 3 : 100;
    const bool as_one = end - start > longest_listed && start->shard->liveness != Liveness::kAlive;
    const std::ptrdiff_t step = as_one ? end - start : 1;
    for (; start != end; start += step) rows.push_back(DescribeRun({start, start + step}, engines, fold));
  }
  return rows;
}

constexpr std::size_t kMostLabels = 100;
constexpr std::size_t kMostValues = 8;

/// Numbers come first, by their size.
std::pair<double, std::string_view> OrderOf(std::string_view value) {
  return {std::fmin(exposition::ParseValue(value).value_or(HUGE_VAL), HUGE_VAL), value};
}

/// Each label's name as Prometheus stores it, with its first values: one more than are shown, if there are more.
LabelValues FindLabels(const merge::ViewFamily* family) {
  LabelValues labels;
  if (family == nullptr) return labels;
  const std::vector<Row>& rows = family->layout().rows;
  const auto note = [&](std::string_view name, std::string_view value) {
    auto known = labels.find(name);
    if (known == labels.end()) known = labels.try_emplace(std::string(name)).first;
    std::vector<std::string>& values = known->second;
    if (std::ranges::count(values, value) > 0) return;
    values.emplace(std::ranges::lower_bound(values, OrderOf(value), {}, OrderOf), value);
    values.resize(std::min(values.size(), kMostValues + 1));
  };
  for (const Row& row : rows) {
    for (const Label label : row.identity) note(label.name, label.value);
  }
  if (!rows.empty()) {
    for (const double bound : rows.front().bounds) note("le", exposition::FormatBound(bound));
  }
  return labels;
}

std::string ListValues(std::vector<std::string> values) {
  const bool has_more = values.size() > kMostValues;
  values.resize(std::min(values.size(), kMostValues));
  std::ranges::transform(values, values.begin(), Quoted);
  return Join(values, ", ") + (has_more ? " and more" : "");
}

bool MatchesSomeRow(const Query& query, const query::Matcher& matcher, const TableLayout& table) {
  const Bounds* tried = nullptr;
  return std::ranges::any_of(table.rows, [&](const Row& row) {
    if (matcher.label != "le" || row.bounds.empty()) return query.Fits(matcher, row.labels);
    if (tried != nullptr && *tried == row.bounds) return false;
    tried = &row.bounds;
    return std::ranges::any_of(
        row.bounds, [&](double bound) { return query.Fits(matcher, {{"le", exposition::FormatBound(bound)}}); });
  });
}

/// Empty if it does what it seems to. `labels` are those of the ranks view.
std::string NoteOn(const query::Matcher& matcher, const Query& query, const FamilyInViews& family,
                   const LabelValues& labels, const LabelValues& combined) {
  const std::string name = Underscored(matcher.label, NameKind::kLabel);
  const auto label = labels.find(name);
  if (label == labels.end()) {
    if (IsOfTarget(name)) return "is passed over, as Prometheus adds that label.";
    const bool is_idle = query.Fits(matcher, {});
    if (!is_idle && family.has_matches) return "";
    return fmt::format("matches {}: no series has the label {}.", is_idle ? "everything" : "nothing", matcher.label);
  }
  if (!family.has_matches) {
    if (MatchesSomeRow(query, matcher, family.ranks->layout())) return "";
    return fmt::format("matches nothing: the values of {} are {}.", matcher.label, ListValues(label->second));
  }
  if (family.combined == nullptr || combined.contains(name)) return "";
  if (name == family.rank_label) return "does not apply to the combined value, which covers all ranks.";
  if (!merge::Leading(family.ranks->members()).family->policy.KeepsRanksApart(name)) return "";
  return fmt::format("does not apply to the combined view, which has no {}.", name);
}

}  // namespace

json::object DescribeTrace(merge::Trace trace, const merge::MergedRank& rank, const merge::RankFamily& family,
                           const snapshot::Snapshot& snapshot) {
  const roster::Engines& engines = rank.plan->engines;
  json::array series;
  for (merge::TracedSeries& one : trace.series) {
    one.row.labels = one.row.labels.With(snapshot.rank_labels);
    series.push_back(json::object{{"series", exposition::SeriesName(*family.layout, one.row, one.offset)},
                                  {"value", Sample(one.value)},
                                  {"changed", one.changed != 0 ? json::value(one.changed) : nullptr},
                                  {"ended", one.has_ended},
                                  {"inputs", DescribeInputs(one.inputs, engines, family.mode.in_force.fold)}});
  }
  return {{"rank", ToJson(rank.id)},
          {"directory", Text(rank.origin)},
          {"mode", OptionalText(family.is_gauge() ? ToString(family.mode.in_force) : "")},
          {"shards", family.MetricIn(snapshot).holders.size()},
          {"series", std::move(series)},
          {"series_omitted", trace.omitted}};
}

json::array DescribeRules(const merge::Policy& policy, const snapshot::Metric& metric,
                          const std::function<bool(const Labels&)>& is_selected) {
  std::map<std::pair<int, const merge::Rule*>, std::string_view> used;
  const auto note = [&](merge::Policy own, const Labels& labels) {
    const auto has = [&](const std::string& name) {
      return labels.Find(name) || metric.removed_labels.contains(name) || (own.is_gauge && name == "pid");
    };
    for (auto* names : {&own.replicas, &own.drop_labels}) {
      if (*names && !(*names)->empty() && std::ranges::none_of(**names, has)) *names = {};
    }
    int place = 0;
    const auto add = [&](std::string_view key, merge::KeyScope /*scope*/, const auto& setting) {
      if (++place; setting) used[{place, setting.rule}] = key;
    };
    merge::ForEachKey(add, own);
  };
  if (metric.label_sets.empty() || (policy.by_series.empty() && !policy.replicas && !policy.drop_labels)) {
    note(policy, {});
  } else {
    const auto label_sets = metric.label_sets | std::views::keys;
    const bool has_selected = std::ranges::any_of(label_sets, is_selected);
    for (const Labels& labels : label_sets) {
      if (!has_selected || is_selected(labels)) note(policy.For(labels), labels);
    }
  }

  json::array described;
  for (const auto& [use, key] : used) {
    const merge::Rule& rule = *use.second;
    for (const auto& [its_key, value] : rule.Settings()) {
      if (its_key != key) continue;
      described.push_back(json::object{
          {"key", key}, {"value", value}, {"match", rule.MatchAsWritten()}, {"origin", Text(rule.origin)}});
    }
  }
  return described;
}

void DescribeMatchers(const Query& query, const FamilyInViews& family, json::object& out) {
  const LabelValues labels = FindLabels(family.ranks);
  json::array names;
  for (const auto& [name, values] : labels) {
    if (names.size() < kMostLabels) names.emplace_back(name);
  }
  out["labels"] = std::move(names);
  json::array& notes = out["notes"].emplace_array();
  if (family.ranks == nullptr || query.matchers().empty()) return;

  const LabelValues combined = FindLabels(family.combined);
  for (const query::Matcher& matcher : query.matchers()) {
    const std::string note = NoteOn(matcher, query, family, labels, combined);
    if (!note.empty()) notes.push_back(Text(matcher.Text() + " " + note));
  }
  if (notes.empty() && !family.has_matches) notes.emplace_back("No series fits the name and all the matchers at once.");
}

}  // namespace multiproc::report
