#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "multiproc/base/buffer.h"
#include "multiproc/exposition/lines.h"

namespace multiproc::exposition {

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
