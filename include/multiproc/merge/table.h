#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "multiproc/base/labels.h"
#include "multiproc/shard/key.h"

namespace multiproc::merge {

/// The value of a series that is left out of this scrape. It is a NaN that no computation gives.
inline constexpr std::uint64_t kAbsentBits = 0x7FF8'0000'AB5E'0000;
inline constexpr double kAbsent = std::bit_cast<double>(kAbsentBits);
inline bool IsAbsent(double value) { return std::bit_cast<std::uint64_t>(value) == kAbsentBits; }

/// One label set of a family.
struct Row {
  Labels labels;
  std::string identity;        ///< Equal for label sets that Prometheus would read as one.
  std::vector<double> bounds;  ///< A histogram's, ascending to +Inf.
  std::uint32_t first = 0;     ///< Where its cells start among the table's values.

  bool operator==(const Row&) const = default;
};

/// A metric family. Its rows seldom change, and its values on every scrape. A row has one cell for each
/// line of exposition: its value; or its buckets if any, its count and its sum.
struct Table {
  std::string name;  ///< As on the text format's TYPE line.
  shard::Type type = shard::Type::kGauge;
  std::string help;
  std::vector<Row> rows;  ///< In order of identity.
  std::vector<double> values;
  std::uint64_t shape = 0;  ///< Changes with anything but the values, and is unique among tables.

  std::uint32_t CellCount(const Row& row) const;
  std::uint32_t CellOf(const Row& row, shard::Part part, double bound) const;
  /// For each cell of `model`, whose buckets may differ, gives the cell of `row` for the same sample.
  void MatchCells(const Row& row, const Row& model, std::span<std::uint32_t> cells) const;
  /// What the `offset`th cell of `row` is.
  shard::Part PartAt(const Row& row, std::uint32_t offset) const;
  const Row* Find(std::string_view identity) const;
};

/// Turns a histogram row's buckets, as stored, into cumulative ones, and fills in its count.
void Accumulate(const Row& row, std::span<double> values);

/// The names that a family takes up in an exposition, underscored.
std::vector<std::string> ClaimedNames(const std::string& exposed_name, shard::Type type);

/// Renames, as `exported_…`, each label that would be read as one of `reserved` or as another label.
void AvoidClashes(Labels& labels, std::span<const std::string> reserved);
void AddLabel(Labels& labels, Label label);

/// Lays out a table's rows. Label sets of one identity share a row, with the union of their buckets.
class TableBuilder {
 public:
  explicit TableBuilder(std::size_t expected_rows = 0) { added_.reserve(expected_rows); }

  void Add(Labels labels, std::vector<double> bounds = {});
  /// Returns the row of each `Add`, in order. The table keeps its shape if it already had these rows.
  std::vector<std::uint32_t> Build(Table& table);

 private:
  std::vector<Row> added_;
};

}  // namespace multiproc::merge
