#include "multiproc/model/table.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace multiproc {
namespace {

bool HasLegacyNames(const Labels& labels) {
  return std::ranges::all_of(labels, [](const Label& label) { return IsLegacyName(label.name, NameKind::kLabel); });
}

std::string JoinLabels(const Labels& labels) {
  std::size_t size = 0;
  for (const Label& label : labels) size += label.name.size() + label.value.size() + 4;
  std::string joined;
  joined.reserve(size);
  for (const Label& label : labels) {
    if (label.value.empty()) continue;
    // NUL sorts a value before its extensions, and 0xFF, which is never in UTF-8, makes the end plain.
    joined.append(label.name).append(1, '\0').append(label.value).append("\0\xFF", 2);
  }
  return joined;
}

/// It leaves the bounds to be sorted.
void Absorb(Row& row, Row& twin) {
  if (twin.labels < row.labels) row.labels = std::move(twin.labels);
  if (twin.bounds != row.bounds) row.bounds.insert(row.bounds.end(), twin.bounds.begin(), twin.bounds.end());
}

}  // namespace

std::string IdentityOf(const Labels& labels) {
  if (HasLegacyNames(labels)) return JoinLabels(labels);
  Labels underscored = labels;
  for (Label& label : underscored) label.name = Underscored(label.name, NameKind::kLabel);
  std::ranges::sort(underscored);
  return JoinLabels(underscored);
}

std::uint32_t TableLayout::CellCount(const Row& row) const {
  return type == Type::kCounter || type == Type::kGauge ? 1 : static_cast<std::uint32_t>(row.bounds.size()) + 2;
}

std::uint32_t TableLayout::CellOf(const Row& row, Part part, double bound) const {
  if (part == Part::kBucket)
    return row.first + static_cast<std::uint32_t>(std::ranges::lower_bound(row.bounds, bound) - row.bounds.begin());
  return row.first + CellCount(row) - (part == Part::kCount ? 2 : 1);
}

void TableLayout::MatchCells(const Row& row, const Row& model, std::span<std::uint32_t> matches) const {
  const bool alike = row.bounds == model.bounds;
  for (std::uint32_t offset = 0, count = CellCount(model); offset < count; ++offset) {
    matches[offset] = alike
                          ? row.first + offset
                          : CellOf(row, PartAt(model, offset), offset < model.bounds.size() ? model.bounds[offset] : 0);
  }
}

Part TableLayout::PartAt(const Row& row, std::uint32_t offset) const {
  if (CellCount(row) == 1) return Part::kValue;
  if (offset < row.bounds.size()) return Part::kBucket;
  return offset == row.bounds.size() ? Part::kCount : Part::kSum;
}

const Row* TableLayout::Find(std::string_view identity) const {
  const auto row = std::ranges::lower_bound(rows, identity, {}, &Row::identity);
  return row != rows.end() && row->identity == identity ? &*row : nullptr;
}

void Accumulate(const Row& row, std::span<double> values) {
  double count = 0;
  for (double& bucket : values.subspan(row.first, row.bounds.size())) bucket = count += bucket;
  values[row.first + row.bounds.size()] = count;
}

bool Collide(const TableLayout& a, const TableLayout& b) {
  const auto names = ClaimedNames(a.name, a.type);
  const auto others = ClaimedNames(b.name, b.type);
  return std::ranges::find_first_of(names, others) != names.end();
}

SharedLayout WithHelp(const SharedLayout& layout, std::string_view help) {
  if (layout->help == help) return layout;
  auto changed = std::make_shared<TableLayout>(*layout);
  changed->help = help;
  changed->serial = NextSerial();
  return changed;
}

void TableBuilder::Add(Labels labels, std::vector<double> bounds) {
  std::string identity = IdentityOf(labels);
  added_.push_back({.labels = std::move(labels), .identity = std::move(identity), .bounds = std::move(bounds)});
}

TableBuilder::Built TableBuilder::Build(TableLayout layout, const SharedLayout& previous) {
  std::vector<std::uint32_t> order(added_.size());
  std::iota(order.begin(), order.end(), 0);
  const auto identity = [this](std::uint32_t index) -> const std::string& { return added_[index].identity; };
  if (!std::ranges::is_sorted(order, {}, identity)) std::ranges::stable_sort(order, {}, identity);

  std::vector<Row>& rows = layout.rows;
  rows.reserve(added_.size());
  std::vector<std::uint32_t> row_of(added_.size());
  for (const std::uint32_t index : order) {
    if (!rows.empty() && rows.back().identity == identity(index)) {
      Absorb(rows.back(), added_[index]);
    } else {
      rows.push_back(std::move(added_[index]));
    }
    row_of[index] = static_cast<std::uint32_t>(rows.size() - 1);
  }
  for (Row& row : rows) {
    if (!std::ranges::is_sorted(row.bounds)) std::ranges::sort(row.bounds);
    row.bounds.erase(std::ranges::unique(row.bounds).begin(), row.bounds.end());
    layout.has_legacy_labels = layout.has_legacy_labels && HasLegacyNames(row.labels);
    // A writer adds the +Inf bucket last.
    if (layout.type == Type::kHistogram && (row.bounds.empty() || row.bounds.back() != INFINITY))
      row.bounds.push_back(INFINITY);
    row.first = layout.cells;
    layout.cells += layout.CellCount(row);
  }
  if (previous && previous->name == layout.name && previous->help == layout.help && previous->rows == rows)
    return {previous, std::move(row_of)};
  return {std::make_shared<const TableLayout>(std::move(layout)), std::move(row_of)};
}

}  // namespace multiproc
