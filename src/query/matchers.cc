#include <re2/re2.h>

#include <algorithm>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "multiproc/query/expression.h"

namespace multiproc::query {
namespace {

using Quoting = Matchers::Quoting;

Result<std::string> TakeLabel(std::string_view& text, Quoting syntax) {
  if (syntax == Quoting::kAsTyped && IsQuote(text.front())) return TakeQuoted(text, syntax);
  const std::string_view bare = text.substr(0, text.find_first_of("=!,"));
  text.remove_prefix(bare.size());
  return std::string(Trim(bare));
}

Result<std::string> TakeValue(std::string_view& text, Quoting syntax) {
  text = Trim(text);
  if (!text.empty() && IsQuote(text.front())) return TakeQuoted(text, syntax);
  if (syntax == Quoting::kPromQL) return Error{"a label's value needs quotes"};
  const std::string_view bare = text.substr(0, text.find(','));
  text.remove_prefix(bare.size());
  return std::string(Trim(bare));
}

// At worst a match takes the product of the two sizes. Each earns far more time than it usually needs.
bool MatchPattern(const re2::RE2& pattern, std::string_view value, Clock::duration* time_left) {
  const auto start = time_left != nullptr ? Clock::now() : Clock::time_point();
  const bool matches = re2::RE2::FullMatch({value.data(), value.size()}, pattern);
  if (time_left != nullptr) *time_left += std::chrono::nanoseconds(1000 + (10 * value.size())) - (Clock::now() - start);
  return matches;
}

}  // namespace

Result<std::string> TakeQuoted(std::string_view& text, Quoting syntax) {
  const char quote = text.front();
  std::string value;
  for (std::size_t i = 1; i < text.size(); ++i) {
    if (text[i] == quote) {
      text = Trim(text.substr(i + 1));
      return value;
    }
    const bool backslash = text[i] == '\\' && quote != '`' && i + 1 < text.size();
    const bool escape = backslash && std::string_view("\\\"'n").find(text[i + 1]) != std::string_view::npos;
    if (backslash && !escape && syntax == Quoting::kPromQL)
      return Error{R"(a backslash may stand only before n, a quote or another backslash; write \d as \\d)"};
    if (escape) ++i;
    value += escape && text[i] == 'n' ? '\n' : text[i];
  }
  return Error{"a quote is not closed"};
}

Result<Matcher> Matchers::TakeMatcher(std::string_view& text, Quoting syntax) {
  auto label = TakeLabel(text, syntax);
  if (!label) return label.error();
  Matcher matcher{.label = std::move(*label), .negated = text.starts_with('!')};
  const bool is_pattern = text.starts_with("=~") || text.starts_with("!~");
  const bool is_label = syntax == Quoting::kPromQL ? IsLegacyName(matcher.label, NameKind::kLabel) : true;
  if (matcher.label.empty() || !is_label || !(is_pattern || text.starts_with('=') || text.starts_with("!="))) {
    return Error{"expected a label, then =, !=, =~ or !~, then a value"};
  }
  text.remove_prefix(is_pattern || matcher.negated ? 2 : 1);
  auto value = TakeValue(text, syntax);
  if (!value) return value.error();
  matcher.value = std::move(*value);
  matcher.is_pattern = is_pattern;
  if (!text.empty() && !text.starts_with(',')) return Error{"expected a comma after a value"};
  text = Trim(text.substr(text.empty() ? 0 : 1));
  return matcher;
}

Status Matchers::Compile() {
  constexpr std::size_t kMostMatchers = 128;  // A pasted line of cache_config_info has dozens.
  constexpr std::size_t kMostPatternBytes = 2048;
  constexpr int kMostInstructions = 2000;
  if (matchers_.size() > kMostMatchers) return Error{fmt::format("it has more than {} matchers", kMostMatchers)};
  re2::RE2::Options options(re2::RE2::Quiet);
  options.set_max_mem(256 << 10);
  std::size_t bytes = 0;
  int instructions = 0;
  for (Matcher& matcher : matchers_) {
    if (!matcher.is_pattern) continue;
    bytes += matcher.value.size();
    if (bytes > kMostPatternBytes) return Error{"its patterns are longer than " + HumanBytes(kMostPatternBytes)};
    matcher.pattern = std::make_shared<re2::RE2>(matcher.value, options);
    if (!matcher.pattern->ok()) return Error{matcher.pattern->error()};
    instructions += matcher.pattern->ProgramSize();
    if (instructions > kMostInstructions) return Error{"its patterns are too complex"};
  }
  return {};
}

Result<Matchers> Matchers::Parse(std::string_view text, Quoting syntax) {
  Matchers parsed;
  for (text = Trim(text); !text.empty();) {
    auto matcher = TakeMatcher(text, syntax);
    if (!matcher) return matcher.error();
    parsed.matchers_.push_back(std::move(*matcher));
  }
  if (const Status compiled = parsed.Compile(); !compiled) return compiled.error();
  return parsed;
}

bool Matchers::Mentions(std::string_view label) const {
  return std::ranges::find(matchers_, label, &Matcher::label) != matchers_.end();
}

bool Matchers::Match(const Labels& labels) const {
  return std::ranges::all_of(matchers_, [&](const Matcher& matcher) { return matcher.Match(labels); });
}

std::optional<std::string_view> Matcher::ValueIn(const Labels& labels) const {
  const auto found = std::ranges::find_if(labels, [&](const Label& candidate) {
    return candidate.name == label ||
           (!IsLegacyName(candidate.name, NameKind::kLabel) && Underscored(candidate.name, NameKind::kLabel) == label);
  });
  return found != labels.end() ? std::optional((*found).value) : std::nullopt;
}

bool Matcher::Match(const Labels& labels, Clock::duration* time_left) const {
  return MatchValue(ValueIn(labels).value_or(""), time_left);
}

bool Matcher::MatchValue(std::string_view actual, Clock::duration* time_left) const {
  return (pattern ? MatchPattern(*pattern, actual, time_left) : actual == value) != negated;
}

std::string Matcher::Text() const {
  const std::string_view exactly = negated ? "!=" : "=";
  const std::string_view by_pattern = negated ? "!~" : "=~";
  return fmt::format("{}{}{}", label, is_pattern ? by_pattern : exactly, Quoted(value));
}

}  // namespace multiproc::query
