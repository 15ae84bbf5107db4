#include "multiproc/report/query.h"

#include <algorithm>

#include "multiproc/base/text.h"
#include "multiproc/exposition/format.h"

namespace multiproc::report {
namespace {

using Quoting = query::Matchers::Quoting;

/// What a line of a scrape is about: a sample without its value and time, or the name in a comment.
std::string_view SubjectOf(std::string_view line) {
  for (const std::string_view keyword : {"# HELP ", "# TYPE ", "# UNIT "}) {
    if (!line.starts_with(keyword)) continue;
    line.remove_prefix(keyword.size());
    std::string_view rest = line;
    const bool is_quoted = rest.starts_with('"') && query::TakeQuoted(rest, Quoting::kAsTyped);
    return line.substr(0, is_quoted ? rest.data() - line.data() : line.find(' '));
  }
  for (int numbers = 0; numbers < 2; ++numbers) {
    const std::size_t space = line.find_last_of(" \t");
    if (space == std::string_view::npos || !exposition::ParseValue(line.substr(space + 1))) break;
    line = Trim(line.substr(0, space));
  }
  return line;
}

/// Leaves what stood between the braces. A name that has quotes stands there first, or alone.
Result<std::string> TakeName(std::string_view& text) {
  if (text.starts_with('"')) {
    auto name = query::TakeQuoted(text, Quoting::kAsTyped);
    return !name || text.empty() ? name : Error{"a name in quotes belongs inside the braces"};
  }
  const std::size_t brace = std::min(text.find('{'), text.size());
  const std::string_view bare = Trim(text.substr(0, brace));
  text.remove_prefix(brace);
  if (text.empty()) return std::string(bare);
  if (!text.ends_with('}')) return Error{"the brace is not closed"};
  text = Trim(text.substr(1, text.size() - 2));
  if (!bare.empty() || !text.starts_with('"')) return std::string(bare);
  auto name = query::TakeQuoted(text, Quoting::kAsTyped);
  if (text.starts_with(',')) text.remove_prefix(1);
  return name;
}

}  // namespace

Result<Query> Query::Parse(std::string_view text) {
  const auto refuse = [&](const std::string& why) { return Error{"bad selector " + Quoted(text) + ": " + why}; };
  std::string_view rest = Trim(SubjectOf(Trim(text)));
  const auto name = TakeName(rest);
  if (!name) return refuse(name.error().message);
  if (name->empty()) return refuse("it needs a metric's name");
  Query query(ValidUtf8(*name));
  auto matchers = query::Matchers::Parse(rest, Quoting::kAsTyped);
  if (!matchers) return refuse(matchers.error().message);
  query.matchers_ = std::move(*matchers);
  return query;
}

Status Query::status() const {
  if (time_left_.count() >= 0) return {};
  return Error{"the selector's patterns take too long on these series; use simpler ones", Cause::kTooLarge};
}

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
