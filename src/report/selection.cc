#include "selection.h"

#include "multiproc/exposition/number.h"

namespace multiproc::report {

using shard::Part;
using shard::Type;

std::optional<Selection> Selection::Of(const Query& query, const merge::Table& table, std::size_t limit) {
  for (const std::string& name : {table.name, Underscored(table.name, NameKind::kMetric)}) {
    if (name == query.name() || name == shard::ExposedName(query.name(), table.type))
      return Selection(query, std::nullopt, limit);
    if (table.type == Type::kCounter || table.type == Type::kGauge) continue;
    for (const Part part : {Part::kBucket, Part::kCount, Part::kSum}) {
      if (query.name() == name + std::string(shard::Suffix(part))) return Selection(query, part, limit);
    }
  }
  return std::nullopt;
}

bool Selection::Wants(const merge::Table& table, const merge::Row& row, std::uint32_t offset, const Labels& added,
                      std::string_view lenient) const {
  const Part part = table.PartAt(row, offset);
  // Buckets would crowd out all else, so they are shown only when asked for.
  if (part_ ? part != part_ : part == Part::kBucket && !query_->Mentions("le")) return false;
  Labels labels = added;
  labels.insert(labels.end(), row.labels.begin(), row.labels.end());
  if (part == Part::kBucket) labels.push_back({"le", exposition::FormatBound(row.bounds[offset])});
  return query_->Matches(labels, lenient);
}

}  // namespace multiproc::report
