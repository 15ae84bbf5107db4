#include "selection.h"

#include "multiproc/exposition/number.h"

namespace multiproc::report {

std::optional<Selection> Selection::Of(const Query& query, const TableLayout& table, std::size_t limit) {
  const Parts parts = query.PartsOf(table.name, table.type);
  return parts.any() ? std::optional(Selection(query, parts, limit)) : std::nullopt;
}

bool Selection::Wants(const TableLayout& table, const Row& row, std::uint32_t offset, const Labels& added,
                      std::string_view lenient) const {
  const Part part = table.PartAt(row, offset);
  if (!parts_[static_cast<std::size_t>(part)]) return false;
  // Buckets would crowd out all else, so they are shown only when asked for.
  if (part == Part::kBucket && parts_.all() && !query_->Mentions("le")) return false;
  Labels labels = added.With(row.labels);
  for (const Label ours : added) {
    if (const auto own = row.labels.Find(ours.name))
      labels = labels.With({{"exported_" + std::string(ours.name), *own}});
  }
  if (part == Part::kBucket) labels = labels.With({{"le", exposition::FormatBound(row.bounds[offset])}});
  return query_->Matches(labels, lenient);
}

}  // namespace multiproc::report
