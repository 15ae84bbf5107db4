#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "multiproc/exposition/format.h"
#include "multiproc/model/table.h"

namespace multiproc::exposition {

/// All of a table's text but its values.
struct Lines {
  std::string header;                  ///< HELP and TYPE.
  std::string prefixes;                ///< Each line up to its value, end to end.
  std::vector<std::uint32_t> lengths;  ///< Of each cell's prefix.
};

Lines LayOutLines(const TableLayout& table, Format format);

/// The name under `escaping`, without the quotes that `allow-utf-8` may need.
std::string EscapeName(std::string_view name, NameKind kind, Escaping escaping);

/// `name{label="value"}` for one cell of a row, as the default format has it.
std::string SeriesName(const TableLayout& table, const Row& row, std::uint32_t offset);

}  // namespace multiproc::exposition
