#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/exposition/format.h"
#include "multiproc/model/table.h"

namespace multiproc::exposition {

/// All of a table's text but its values. A row's labels are spelt once, and its lines are put together from pieces.
class Lines {
 public:
  Lines(const TableLayout& table, Format format);

  /// The room that `Write` needs.
  std::size_t most_bytes() const { return most_bytes_; }
  /// Writes the family, and returns the end. One with no value to show has no header either.
  char* Write(char* out, std::span<const double> values) const;

 private:
  /// A stretch of `text_`.
  struct Piece {
    std::size_t start = 0;
    std::size_t size = 0;
  };
  /// What the rows of a histogram have beside their labels.
  struct Buckets {
    std::uint32_t le_at;  ///< Where in the labels the bound goes.
    std::uint32_t first;  ///< In `bounds_`.
    std::uint32_t count;
  };

  Piece Keep(std::string_view text);
  char* Put(char* out, Piece piece) const;

  std::string header_;  ///< HELP and TYPE.
  Type type_;
  std::string text_;  ///< It starts with each row's labels, end to end.
  std::vector<std::uint32_t> label_sizes_;
  std::array<Piece, 4> names_;  ///< By part.
  std::vector<Piece> bounds_;
  std::vector<Buckets> buckets_;
  std::size_t most_bytes_ = 0;
};

/// The name under `escaping`, without the quotes that `allow-utf-8` may need.
std::string EscapeName(std::string_view name, NameKind kind, Escaping escaping);

/// `name{label="value"}` for one cell of a row, as the default format has it.
std::string SeriesName(const TableLayout& table, const Row& row, std::uint32_t offset);

}  // namespace multiproc::exposition
