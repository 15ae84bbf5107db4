#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "multiproc/base/table.h"

namespace multiproc {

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
