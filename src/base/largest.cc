#include "multiproc/base/largest.h"

#include <algorithm>
#include <cmath>
#include <queue>

namespace multiproc {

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
