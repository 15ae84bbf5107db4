#include "multiproc/report/query.h"

#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "multiproc/base/text.h"
#include "multiproc/exposition/format.h"

namespace multiproc::report {
namespace {

using Quoting = query::Matchers::Quoting;

/// Up to the brace that closes the first one. All of it if none does, or a quote stays open.
std::string_view ThroughBraces(std::string_view text) {
  int depth = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (query::IsQuote(rest.front())) {
      if (!query::TakeQuoted(rest, Quoting::kAsTyped)) break;
      continue;
    }
    const char next = rest.front();
    rest.remove_prefix(1);
    depth += static_cast<int>(next == '{');
    if (next == '}' && --depth == 0) return text.substr(0, rest.data() - text.data());
  }
  return text;
}

/// A name may hold nearly anything, so `-`, `/` and `%` count as operators only after a space.
bool IsExpression(std::string_view before_braces) {
  static const re2::RE2 sign(R"((?i)[(\[+*^<>=]|^-|\s[-/%]|\s(offset|and|or|unless)\s)", re2::RE2::Latin1);
  return re2::RE2::PartialMatch({before_braces.data(), before_braces.size()}, sign);
}

/// Passes over the functions, numbers, strings, Grafana's variables and keywords before it. Empty if there is none.
std::string_view FirstSelector(std::string_view text) {
  static const std::set<std::string> lists = {"by", "without", "on", "ignoring", "group_left", "group_right"};
  static const std::set<std::string> keywords = {"and", "or", "unless", "bool"};
  const auto word_at = [](std::string_view place) {
    return place.substr(0, place.find_first_of(" \t\r\n(){[,+-*/%^<>=!\"'`"));
  };
  while (!text.empty()) {
    const std::string_view word = word_at(text);
    const std::string_view rest = Trim(text.substr(word.size()));
    if (rest.starts_with('{')) return ThroughBraces(text);
    if (word.empty()) {
      if (!query::IsQuote(text.front())) {
        text = Trim(text.substr(1));
      } else if (!query::TakeQuoted(text, Quoting::kAsTyped)) {
        break;
      }
      continue;
    }
    const std::string next = Lowercase(word_at(rest));
    const bool is_function = rest.starts_with('(') || next == "by" || next == "without";
    const bool is_number = std::isdigit(static_cast<unsigned char>(word.front())) != 0 || exposition::ParseValue(word);
    if (lists.contains(Lowercase(word))) {
      text = rest.substr(std::min(rest.find(')'), rest.size()));
    } else if (is_function || is_number || word.starts_with('$') || keywords.contains(Lowercase(word))) {
      text = rest;
    } else {
      return word;
    }
  }
  return {};
}

/// What a line is about: a sample without its value and time, the name in a comment, or an expression's selector.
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
  if (line.starts_with('"')) return line;
  return IsExpression(line.substr(0, line.find('{'))) ? FirstSelector(line) : ThroughBraces(line);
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
  auto name = TakeName(rest);
  if (!name) return refuse(name.error().message);
  const auto parsed = query::Matchers::Parse(rest, Quoting::kAsTyped);
  if (!parsed) return refuse(parsed.error().message);
  std::vector<query::Matcher> matchers;
  for (const query::Matcher& matcher : parsed->all()) {
    if (matcher.label != "__name__") {
      matchers.push_back(matcher);
    } else if (matcher.negated || matcher.is_pattern || !(name->empty() || *name == matcher.value)) {
      return refuse("it needs one metric's name, so __name__ can only be given with =");
    } else {
      *name = matcher.value;
    }
  }
  if (name->empty()) return refuse("it needs a metric's name");
  Query query(ValidUtf8(*name));
  query.matchers_ = std::move(matchers);
  return query;
}

std::string Query::MatchersText() const {
  std::vector<std::string> texts;
  std::ranges::transform(matchers_, std::back_inserter(texts), &query::Matcher::Text);
  return Join(texts, ",");
}

bool Query::Mentions(std::string_view label) const {
  return std::ranges::count(matchers_, label, &query::Matcher::label) > 0;
}

bool Query::Matches(const Labels& labels, const Excuse& is_excused) const {
  return std::ranges::all_of(matchers_, [&](const query::Matcher& matcher) {
    if (Fits(matcher, labels)) return true;
    return !matcher.ValueIn(labels) && (IsOfTarget(matcher.label) || (is_excused && is_excused(matcher.label)));
  });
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
                      const Excuse& is_excused) const {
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
  return query_->Matches(labels, is_excused);
}

}  // namespace multiproc::report
