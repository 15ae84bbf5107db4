#include "multiproc/merge/totals_plan.h"

#include <algorithm>
#include <map>

#include "multiproc/base/result.h"
#include "multiproc/merge/treatment.h"

namespace multiproc::merge {
namespace {

/// A row that a trace shows.
struct TracedRow {
  Row row;  ///< As if it were the table's only one.
  std::vector<std::size_t> series;

  /// From its cells as stored to its cells as served.
  std::vector<double> Finish(std::vector<double> cells) const {
    if (!row.bounds.empty()) Accumulate(row, cells);
    return cells;
  }
};

bool IsDropped(const Labels& labels, const Policy& policy) {
  return !policy.by_series.empty() && policy.For(labels).dropped();
}

}  // namespace

TotalsPlan::TotalsPlan(const snapshot::Metric& metric, const Policy& policy, TableLayout header,
                       const SharedLayout& previous)
    : cells_serial_(metric.cells_serial), new_keys_(metric.new_keys.size()) {
  const RowLabels row_labels(metric, policy);
  has_plain_labels_ = row_labels.is_plain();
  TableBuilder builder(metric.label_sets.size());
  std::vector<const snapshot::Cells*> added;
  added.reserve(metric.label_sets.size());
  std::vector<double> bounds;
  for (const auto& [labels, cells] : metric.label_sets) {
    if (IsDropped(labels, policy)) continue;
    added.push_back(&cells);
    bounds.clear();
    for (const snapshot::Cell& cell : cells) {
      if (cell.part == Part::kBucket) bounds.push_back(cell.bound);
    }
    builder.Add(row_labels.Of(labels), bounds);
  }
  const TableBuilder::Built built = builder.Build(std::move(header), previous);
  layout_ = built.layout;
  routes_.reserve(metric.cells);
  for (std::size_t i = 0; i < added.size(); ++i) {
    const Row& row = layout_->rows[built.row_of[i]];
    for (const snapshot::Cell& cell : *added[i])
      routes_.push_back({cell.slot, layout_->CellOf(row, cell.part, cell.bound)});
  }
}

bool TotalsPlan::CatchUp(const snapshot::Metric& metric, const Policy& policy) {
  if (metric.cells_serial != cells_serial_) return false;
  if (metric.new_keys.size() == new_keys_) return true;
  const RowLabels row_labels(metric, policy, new_keys_);
  if (!has_plain_labels_ || !row_labels.is_plain()) return false;

  std::vector<const snapshot::Key*> keys(metric.new_keys.begin() + static_cast<std::ptrdiff_t>(new_keys_),
                                         metric.new_keys.end());
  std::erase_if(keys, [&](const snapshot::Key* key) { return IsDropped(key->labels(), policy); });
  TableBuilder builder(keys.size());
  for (const snapshot::Key* key : keys) {
    // Series that meet in one row are added up in the order of their labels, or a restart could change the last digit.
    if (row_labels.Of(key->labels()) != key->labels()) return false;
    builder.Add(key->labels(), {&key->form->bound, key->form->part == Part::kBucket ? 1U : 0U});
  }
  const TableBuilder::Built more = builder.Build({.type = metric.type});
  SharedLayout grown = WithRows(*layout_, *more.layout);
  if (!grown) return false;

  layout_ = std::move(grown);
  MoveRoutes();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const Row& row = layout_->rows[layout_->new_rows[more.row_of[i]]];
    routes_.push_back({keys[i]->slot, layout_->CellOf(row, keys[i]->form->part, keys[i]->form->bound)});
  }
  new_keys_ = metric.new_keys.size();
  return true;
}

void TotalsPlan::MoveRoutes() {
  std::vector<std::uint32_t> starts;  // Of the new rows, among the old cells.
  std::vector<std::uint32_t> shifts = {0};
  for (const std::uint32_t place : layout_->new_rows) {
    const Row& row = layout_->rows[place];
    starts.push_back(row.first - shifts.back());
    shifts.push_back(shifts.back() + layout_->CellCount(row));
  }
  for (Route& route : routes_) route.cell += shifts[std::ranges::upper_bound(starts, route.cell) - starts.begin()];
}

void TotalsPlan::Evaluate(std::span<const ExactSum> totals, std::span<double> values) const {
  CHECK(values.size() == layout_->cells);
  for (const auto [slot, cell] : routes_) values[cell] += totals[slot].Value();
}

std::vector<bool> TotalsPlan::FindLiveRows(const snapshot::Snapshot& snapshot, const snapshot::Metric& metric) const {
  boost::unordered_flat_set<std::uint32_t> slots;
  snapshot.ForEachHolderNotDead(metric, [&](const snapshot::Shard& shard, const snapshot::HeldEntries& holding) {
    for (const std::uint32_t entry : holding.entries) slots.insert(shard.entries.slots[entry]);
  });
  const std::vector<Row>& rows = layout_->rows;
  std::vector<bool> live(rows.size());
  for (const auto [slot, cell] : routes_) {
    if (slots.contains(slot)) live[std::ranges::upper_bound(rows, cell, {}, &Row::first) - rows.begin() - 1] = true;
  }
  return live;
}

Trace TotalsPlan::Explain(const snapshot::Metric& metric, std::span<const double> values,
                          const CellFilter& wants) const {
  Trace trace;
  std::map<std::uint32_t, TracedRow> rows;  // By their first cell.
  for (const Row& row : layout_->rows) {
    for (std::uint32_t offset = 0; offset < layout_->CellCount(row); ++offset) {
      if (!wants(row, offset)) continue;
      TracedRow& traced = rows[row.first];
      traced.row.bounds = row.bounds;
      traced.series.push_back(trace.series.size());
      const auto stored = values.subspan(row.first, layout_->CellCount(row));
      trace.series.push_back({row, offset, traced.Finish({stored.begin(), stored.end()})[offset]});
    }
  }

  boost::unordered_flat_map<std::uint32_t, std::pair<const TracedRow*, std::uint32_t>> targets;  // By slot.
  for (const auto [slot, cell] : routes_) {
    const auto after = rows.upper_bound(cell);
    if (after == rows.begin()) continue;
    const auto& [first, traced] = *std::prev(after);
    if (cell - first < layout_->CellCount(traced.row)) targets[slot] = {&traced, cell - first};
  }
  for (const auto& [shard, holding] : metric.holders) {
    std::map<const TracedRow*, std::vector<double>> held;
    for (const std::uint32_t entry : holding.entries) {
      const auto target = targets.find(shard->entries.slots[entry]);
      if (target == targets.end()) continue;
      const auto [traced, offset] = target->second;
      held.try_emplace(traced, layout_->CellCount(traced->row)).first->second[offset] += shard->entries.values[entry];
    }
    for (auto& [traced, stored] : held) {
      const std::vector<double> cells = traced->Finish(std::move(stored));
      for (const std::size_t index : traced->series)
        trace.series[index].inputs.push_back({shard, cells[trace.series[index].offset]});
    }
  }
  return trace;
}

}  // namespace multiproc::merge
