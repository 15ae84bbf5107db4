#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "multiproc/base/buffer.h"
#include "multiproc/base/table.h"
#include "multiproc/exposition/format.h"

namespace multiproc::exposition {

/// All of a table's text but its values. A row's labels are spelt once, and its lines are put together from pieces.
class Lines {
 public:
  Lines(const TableLayout& table, Format format);

  /// Takes in the `new_rows` of a layout that has grown from this one's.
  void Grow(const TableLayout& table);

  /// The room that `Write` needs.
  std::size_t most_bytes() const { return most_bytes_; }
  /// Writes the family, and returns the end. One with no value to show has no header either.
  char* Write(char* start, std::span<const double> values) const;

 private:
  /// A stretch of `words_`.
  struct Piece {
    std::uint32_t start = 0;
    std::uint32_t size = 0;
  };
  /// What the rows of a histogram have beside their labels.
  struct Buckets {
    std::uint32_t le_at;  ///< Where in the labels the bound goes.
    std::uint32_t first;  ///< In `bounds_`.
    std::uint32_t count;
  };
  struct SpeltRows {
    std::string labels;  ///< Each row's, end to end, and then some padding.
    std::vector<std::uint32_t> sizes;
    std::vector<Buckets> buckets;
  };

  SpeltRows SpellRows(const TableLayout& table, std::span<const Row> rows);
  Piece KeepWord(std::string_view word);

  Escaping escaping_;
  Type type_;
  SpeltRows rows_;
  std::string words_;
  Piece header_;                ///< HELP and TYPE.
  std::array<Piece, 4> names_;  ///< By part.
  std::vector<Piece> bounds_;
  std::size_t most_bytes_ = 0;
};

/// The name under `escaping`, without the quotes that `allow-utf-8` may need.
std::string EscapeName(std::string_view name, NameKind kind, Escaping escaping);

/// `name{label="value"}` for one cell of a row, as the default format has it.
std::string SeriesName(const TableLayout& table, const Row& row, std::uint32_t offset);

/// The `name[]` parameters of a request: names of families or of samples. None lets everything through.
using NameFilter = std::vector<std::string>;

/// Whether names stay apart. Under `dots` they may not, as `a.b` becomes `a_dot_b` and that is left as it is.
bool FitsEscaping(Tables tables, Escaping escaping);
/// Whether OpenMetrics, which is stricter than the text format, can hold the tables.
bool FitsOpenMetrics(Tables tables, const NameFilter& filter, Escaping escaping);

/// Writes tables as text. It keeps each table's `Lines` for as long as the table keeps its layout, so that a scrape
/// only copies text and appends numbers.
class Encoder {
 public:
  explicit Encoder(Format format) : format_(format) {}

  Buffer Encode(Tables tables, const NameFilter& filter = {});

 private:
  /// Brings the lines of tables that have grown up to date, and forgets those of all other layouts.
  void FollowLayouts(Tables tables);

  Format format_;
  std::unordered_map<std::uint64_t, Lines> lines_;  ///< By the layout's serial.
};

}  // namespace multiproc::exposition
