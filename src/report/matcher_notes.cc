#include "matcher_notes.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/exposition/number.h"

namespace multiproc::report {
namespace {

constexpr std::size_t kMostLabels = 100;
constexpr std::size_t kMostValues = 8;

/// Each label's name as Prometheus stores it, with its first values: one more than are shown, if there are more.
using LabelValues = std::map<std::string, std::vector<std::string>, std::less<>>;

/// Numbers come first, by their size.
std::pair<double, std::string_view> OrderOf(std::string_view value) {
  return {std::fmin(exposition::ParseValue(value).value_or(HUGE_VAL), HUGE_VAL), value};
}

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

}  // namespace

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
    const auto note = [&](const std::string& text) { notes.push_back(Text(matcher.Text() + " " + text)); };
    const std::string name = Underscored(matcher.label, NameKind::kLabel);
    const auto label = labels.find(name);
    if (label == labels.end()) {
      const bool is_idle = query.Fits(matcher, {});
      if (is_idle || !family.has_matches)
        note(fmt::format("matches {}: no series has the label {}.", is_idle ? "everything" : "nothing", matcher.label));
    } else if (!family.has_matches) {
      if (!MatchesSomeRow(query, matcher, family.ranks->layout()))
        note(fmt::format("matches nothing: the values of {} are {}.", matcher.label, ListValues(label->second)));
    } else if (family.combined != nullptr && !combined.contains(name)) {
      note(name == family.rank_label ? "does not apply to the combined value, which covers all ranks."
                                     : fmt::format("does not apply to the combined view, which has no {}.", name));
    }
  }
  if (notes.empty() && !family.has_matches) notes.emplace_back("No series fits the name and all the matchers at once.");
}

}  // namespace multiproc::report
