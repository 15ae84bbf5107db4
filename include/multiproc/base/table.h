#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "multiproc/base/clock.h"
#include "multiproc/base/labels.h"
#include "multiproc/base/metric.h"

namespace multiproc {

/// The value of a series that is left out of this scrape. It is a NaN that no computation gives.
inline constexpr std::uint64_t kAbsentBits = 0x7FF8'0000'AB5E'0000;
inline constexpr double kAbsent = std::bit_cast<double>(kAbsentBits);
inline bool IsAbsent(double value) { return std::bit_cast<std::uint64_t>(value) == kAbsentBits; }

/// A histogram's bucket bounds. Rows that have the same mostly share them.
using Bounds = SharedArray<double>;

/// One label set of a family.
struct Row {
  Labels labels;
  Labels identity;          ///< Equal for label sets that Prometheus would read as one.
  Bounds bounds;            ///< A histogram's, ascending to +Inf.
  std::uint32_t first = 0;  ///< Where its cells start among the table's values.

  bool operator==(const Row&) const = default;
};

/// A metric family without its values. A row has one cell for each line of exposition: its value; or its buckets if
/// any, its count and its sum. A layout never changes once it is built, so threads can share it.
struct TableLayout {
  std::string name;  ///< As on the text format's TYPE line.
  Type type = Type::kGauge;
  std::string help;
  std::vector<Row> rows;  ///< In order of identity.
  std::uint32_t cells = 0;
  bool has_legacy_labels = true;  ///< No label's name needs escaping.
  std::uint64_t serial = NextSerial();
  // If it is from `WithRows`: the serial of the layout that it grew from, and the places of the rows that it gained.
  std::uint64_t grown_from = 0;
  std::vector<std::uint32_t> new_rows;

  std::uint32_t CellCount(const Row& row) const;
  std::uint32_t CellOf(const Row& row, Part part, double bound) const;
  /// The cell of `row` that is the same sample as the `offset`th of `model`, which may have fewer buckets.
  std::uint32_t CellLike(const Row& row, const Row& model, std::uint32_t offset) const;
  /// For each cell of `model`, whose buckets may differ, gives the cell of `row` for the same sample.
  void MatchCells(const Row& row, const Row& model, std::span<std::uint32_t> matches) const;
  /// What the `offset`th cell of `row` is.
  Part PartAt(const Row& row, std::uint32_t offset) const;
  const Row* Find(const Labels& identity) const;
  /// For each row, the one of `other` that has its identity, or null.
  std::vector<const Row*> FindEach(const TableLayout& other) const;
};

using SharedLayout = std::shared_ptr<const TableLayout>;

/// A family with its values, one for each cell. It owns neither.
struct Table {
  const TableLayout* layout = nullptr;
  std::span<const double> values;
  std::span<const double> times;  ///< When each row of a gauge was set, or 0. Empty where that is not known.
};

using Tables = std::span<const Table>;

/// Whether the two would take up one name in an exposition.
bool Collide(const TableLayout& a, const TableLayout& b);

/// `layout` itself if it has that help already.
SharedLayout WithHelp(const SharedLayout& layout, std::string_view help);

/// `layout` with the rows of `more` put in. Null if it has one of them already.
SharedLayout WithRows(const TableLayout& layout, const TableLayout& more);

/// Turns a histogram row's buckets, as stored, into cumulative ones, and fills in its count.
void Accumulate(const Row& row, std::span<double> values);
/// The same for every row, if it is a histogram.
void Accumulate(const TableLayout& table, std::span<double> values);

/// Lays out a table's rows. Label sets of one identity share a row, with the union of their buckets.
class TableBuilder {
 public:
  struct Built {
    SharedLayout layout;
    std::vector<std::uint32_t> row_of;  ///< For each `Add`, in order.
  };

  explicit TableBuilder(std::size_t expected_rows = 0) { added_.reserve(expected_rows); }

  /// `bounds` must be in order.
  void Add(Labels labels, std::span<const double> bounds = {});
  /// `layout` brings the name, type and help. The result is `previous`, if that is the same in every way.
  Built Build(TableLayout layout, const SharedLayout& previous = nullptr);

 private:
  std::vector<Row> added_;  ///< Each has its place here as its `first`.
};

/// A table that is made again and again from a few numbers, rather than from shards. It keeps its layout for as long as
/// its labels stay.
class SmallTable {
 public:
  /// `cells` are a row's, as they are served.
  void Add(Labels labels, std::span<const double> cells, std::span<const double> bounds);
  void Add(Labels labels, double value) { Add(std::move(labels), {&value, 1}, {}); }
  /// Of the rows added since the last call; it lasts until the next. `header` brings the name, type and help.
  Table Finish(TableLayout header);

 private:
  TableBuilder builder_;
  std::vector<double> added_;
  SharedLayout layout_;
  std::vector<double> values_;
};

/// Whether the `offset`th cell of a row is wanted.
using CellFilter = std::function<bool(const Row& row, std::uint32_t offset)>;

struct LargestCells {
  struct RowCell {
    const Row* row;
    std::uint32_t offset;

    std::uint32_t place() const { return row->first + offset; }
  };

  std::vector<RowCell> cells;  ///< In the table's order.
  std::size_t omitted = 0;     ///< Wanted, but past the limit.
};

/// At most `limit` of the wanted cells, from the rows whose wanted values are furthest from 0. NaN is the furthest of
/// all, as it is the most in need of a look.
LargestCells FindLargest(const Table& table, const CellFilter& wants, std::size_t limit);

}  // namespace multiproc
