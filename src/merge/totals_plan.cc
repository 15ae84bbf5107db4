#include "multiproc/merge/totals_plan.h"

#include <algorithm>
#include <map>

#include "multiproc/base/check.h"
#include "multiproc/merge/row_labels.h"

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

}  // namespace

TotalsPlan::TotalsPlan(const snapshot::Metric& metric, const rules::Policy& policy, TableLayout header,
                       const SharedLayout& previous)
    : cells_serial_(metric.cells_serial) {
  const RowLabels row_labels(metric, policy);
  TableBuilder builder(metric.label_sets.size());
  std::vector<const snapshot::Cells*> added;
  added.reserve(metric.label_sets.size());
  std::vector<double> bounds;
  for (const auto& [labels, cells] : metric.label_sets) {
    if (!policy.by_series.empty() && policy.For(labels).dropped()) continue;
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

void TotalsPlan::Evaluate(std::span<const ExactSum> totals, std::span<double> values) const {
  CHECK(values.size() == layout_->cells);
  for (const auto [slot, cell] : routes_) values[cell] += totals[slot].Value();
}

std::vector<bool> TotalsPlan::FindLiveRows(const snapshot::Snapshot& snapshot, const snapshot::Metric& metric) const {
  boost::unordered_flat_set<std::uint32_t> slots;
  snapshot.ForEachHolderNotDead(metric, [&](const snapshot::Shard& shard, const snapshot::Holding& holding) {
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
                          const TraceRequest& request) const {
  Trace trace;
  std::map<std::uint32_t, TracedRow> rows;  // By their first cell.
  for (const Row& row : layout_->rows) {
    for (std::uint32_t offset = 0; offset < layout_->CellCount(row); ++offset) {
      if (!request.wants(row, offset)) continue;
      if (trace.series.size() == request.limit) {
        ++trace.omitted;
        continue;
      }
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
