#pragma once

#include <optional>

#include "multiproc/base/table.h"
#include "multiproc/report/query.h"

namespace multiproc::report {

/// Which series of one family a query asks about.
class Selection {
 public:
  /// Nothing if the query names neither the family nor one of its samples.
  static std::optional<Selection> Of(const Query& query, const TableLayout& table, std::size_t limit);

  /// `added` are labels that a view would add to the row. See `Query::Matches` for `lenient`.
  bool Wants(const TableLayout& table, const Row& row, std::uint32_t offset, const Labels& added,
             std::string_view lenient = {}) const;
  std::size_t limit() const { return limit_; }

 private:
  Selection(const Query& query, Parts parts, std::size_t limit) : query_(&query), parts_(parts), limit_(limit) {}

  const Query* query_;
  Parts parts_;
  std::size_t limit_;
};

}  // namespace multiproc::report
