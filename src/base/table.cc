#include "multiproc/base/table.h"

#include <algorithm>
#include <cmath>
#include <queue>
#include <utility>

namespace multiproc {
namespace {

bool HasLegacyNames(const Labels& labels) {
  return std::ranges::all_of(labels, [](Label label) { return IsLegacyName(label.name, NameKind::kLabel); });
}

/// The row that stands for several of one identity.
Row Unite(std::span<Row> twins, Type type) {
  Row row = std::move(twins.front());
  std::vector<double> more;
  for (const Row& twin : twins.subspan(1)) {
    row.labels = std::min(row.labels, twin.labels);
    if (twin.bounds != row.bounds) more.insert(more.end(), twin.bounds.begin(), twin.bounds.end());
  }
  // A writer adds the +Inf bucket last.
  if (type == Type::kHistogram && (row.bounds.empty() || *std::prev(row.bounds.end()) != INFINITY))
    more.push_back(INFINITY);
  if (more.empty()) return row;
  more.insert(more.end(), row.bounds.begin(), row.bounds.end());
  std::ranges::sort(more);
  row.bounds = Bounds(std::span(more.begin(), std::ranges::unique(more).begin()));
  return row;
}

}  // namespace

std::uint32_t TableLayout::CellCount(const Row& row) const {
  return IsDistribution(type) ? static_cast<std::uint32_t>(row.bounds.size()) + 2 : 1;
}

std::uint32_t TableLayout::CellOf(const Row& row, Part part, double bound) const {
  if (part == Part::kBucket)
    return row.first + static_cast<std::uint32_t>(std::ranges::lower_bound(row.bounds, bound) - row.bounds.begin());
  return row.first + CellCount(row) - (part == Part::kCount ? 2 : 1);
}

std::uint32_t TableLayout::CellLike(const Row& row, const Row& model, std::uint32_t offset) const {
  return CellOf(row, PartAt(model, offset), offset < model.bounds.size() ? model.bounds[offset] : 0);
}

void TableLayout::MatchCells(const Row& row, const Row& model, std::span<std::uint32_t> matches) const {
  const bool alike = row.bounds == model.bounds;
  for (std::uint32_t offset = 0, count = CellCount(model); offset < count; ++offset)
    matches[offset] = alike ? row.first + offset : CellLike(row, model, offset);
}

Part TableLayout::PartAt(const Row& row, std::uint32_t offset) const {
  if (CellCount(row) == 1) return Part::kValue;
  if (offset < row.bounds.size()) return Part::kBucket;
  return offset == row.bounds.size() ? Part::kCount : Part::kSum;
}

std::vector<const Row*> TableLayout::FindEach(const TableLayout& other) const {
  std::vector<const Row*> found;
  found.reserve(rows.size());
  auto next = other.rows.begin();
  for (const Row& row : rows) {
    while (next != other.rows.end() && next->identity != row.identity && next->identity < row.identity) ++next;
    found.push_back(next != other.rows.end() && next->identity == row.identity ? &*next++ : nullptr);
  }
  return found;
}

const Row* TableLayout::Find(const Labels& identity) const {
  const auto row = std::ranges::lower_bound(rows, identity, {}, &Row::identity);
  return row != rows.end() && row->identity == identity ? &*row : nullptr;
}

void Accumulate(const Row& row, std::span<double> values) {
  double count = 0;
  for (double& bucket : values.subspan(row.first, row.bounds.size())) bucket = count += bucket;
  values[row.first + row.bounds.size()] = count;
}

void Accumulate(const TableLayout& table, std::span<double> values) {
  if (table.type != Type::kHistogram) return;
  for (const Row& row : table.rows) Accumulate(row, values);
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
  changed->grown_from = 0;
  changed->new_rows.clear();
  return changed;
}

SharedLayout WithRows(const TableLayout& layout, const TableLayout& more) {
  TableLayout grown{.name = layout.name,
                    .type = layout.type,
                    .help = layout.help,
                    .has_legacy_labels = layout.has_legacy_labels && more.has_legacy_labels,
                    .grown_from = layout.serial};
  grown.rows.reserve(layout.rows.size() + more.rows.size());
  auto next = layout.rows.begin();
  for (const Row& row : more.rows) {
    const auto place = std::ranges::lower_bound(layout.rows, row.identity, {}, &Row::identity);
    if (place != layout.rows.end() && place->identity == row.identity) return nullptr;
    grown.rows.insert(grown.rows.end(), std::exchange(next, place), place);
    grown.new_rows.push_back(static_cast<std::uint32_t>(grown.rows.size()));
    grown.rows.push_back(row);
  }
  grown.rows.insert(grown.rows.end(), next, layout.rows.end());
  for (Row& row : grown.rows) row.first = std::exchange(grown.cells, grown.cells + grown.CellCount(row));
  return std::make_shared<const TableLayout>(std::move(grown));
}

void TableBuilder::Add(Labels labels, std::span<const double> bounds) {
  const bool as_last = !added_.empty() && std::ranges::equal(bounds, added_.back().bounds);
  Labels identity = IdentityOf(labels);
  added_.push_back({std::move(labels), std::move(identity), as_last ? added_.back().bounds : Bounds(bounds),
                    static_cast<std::uint32_t>(added_.size())});
}

TableBuilder::Built TableBuilder::Build(TableLayout layout, const SharedLayout& previous) {
  std::vector<Row>& rows = layout.rows = std::move(added_);
  if (!std::ranges::is_sorted(rows, {}, &Row::identity)) std::ranges::sort(rows, {}, &Row::identity);
  std::vector<std::uint32_t> row_of(rows.size());
  std::uint32_t count = 0;
  for (auto next = rows.begin(); next != rows.end(); ++count) {
    const auto first = next;
    for (; next != rows.end() && next->identity == first->identity; ++next) row_of[next->first] = count;
    Row& row = rows[count] = Unite({first, next}, layout.type);
    layout.has_legacy_labels = layout.has_legacy_labels && (row.labels == row.identity || HasLegacyNames(row.labels));
    row.first = std::exchange(layout.cells, layout.cells + layout.CellCount(row));
  }
  rows.resize(count);
  if (count < rows.capacity() / 2) rows.shrink_to_fit();
  if (previous && previous->name == layout.name && previous->type == layout.type && previous->help == layout.help &&
      previous->rows == rows)
    return {previous, std::move(row_of)};
  return {std::make_shared<const TableLayout>(std::move(layout)), std::move(row_of)};
}

void SmallTable::Add(Labels labels, std::span<const double> cells, std::span<const double> bounds) {
  builder_.Add(std::move(labels), bounds);
  added_.insert(added_.end(), cells.begin(), cells.end());
}

Table SmallTable::Finish(TableLayout header) {
  const TableBuilder::Built built = std::exchange(builder_, TableBuilder()).Build(std::move(header), layout_);
  layout_ = built.layout;
  values_.resize(layout_->cells);
  auto next = added_.begin();
  for (const std::uint32_t place : built.row_of) {
    const Row& row = layout_->rows[place];
    next = std::ranges::copy_n(next, layout_->CellCount(row), values_.begin() + row.first).in;
  }
  added_.clear();
  return {layout_.get(), values_};
}

LargestCells FindLargest(const Table& table, const CellFilter& wants, std::size_t limit) {
  struct SizedCell {
    double size;
    LargestCells::RowCell cell;

    /// Reversed, so that the top of the queue, which is dropped first, is the smallest.
    bool operator<(const SizedCell& other) const {
      return size != other.size ? size > other.size : cell.place() < other.cell.place();
    }
  };
  LargestCells largest;
  std::priority_queue<SizedCell> kept;
  std::vector<std::uint32_t> offsets;
  for (const Row& row : table.layout->rows) {
    double size = -1;
    offsets.clear();
    for (std::uint32_t offset = 0; offset < table.layout->CellCount(row); ++offset) {
      if (!wants(row, offset)) continue;
      offsets.push_back(offset);
      const double value = table.values[row.first + offset];
      if (!IsAbsent(value)) size = std::max(size, std::isnan(value) ? HUGE_VAL : std::abs(value));
    }
    for (const std::uint32_t offset : offsets) kept.push({size, {&row, offset}});
    for (; kept.size() > limit; kept.pop()) ++largest.omitted;
  }
  for (; !kept.empty(); kept.pop()) largest.cells.push_back(kept.top().cell);
  std::ranges::sort(largest.cells, {}, &LargestCells::RowCell::place);
  return largest;
}

}  // namespace multiproc
